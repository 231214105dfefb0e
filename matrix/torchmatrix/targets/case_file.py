"""Target source: a file of `@case` functions, or of plain functions that return something to time."""

from functools import partial

from msgspec.structs import replace

from torchmatrix.case import declare
from torchmatrix.config.settings import matches
from torchmatrix.config.values import nearest
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.targets.syntax import LOADER, SourceFile
from torchmatrix.targets.typed import Found, Lister, Target, Unlisted


def find(target: Target) -> Found:
    if not target.is_file:
        return ()
    source = target.python
    return source.declared() or [unlisted(source)] if source.declares_cases else source.undecorated()


def unlisted(source: SourceFile, wanted: str = "") -> Unlisted:
    return Unlisted(source.path, source.digest, partial(_listed, source, wanted))


def named(source: SourceFile, cases: list[Case], wanted: str) -> list[Case]:
    """Return the cases that `file.py::wanted` selects."""
    found = [case for case in cases if not wanted or matches(case.id, f"{source.path.stem}.{wanted}")]
    if not found:
        known = {*source.functions, *(case.id.removeprefix(f"{source.path.stem}.") for case in cases)}
        hint = nearest(wanted, known) if known else "it defines none"
        raise InputError(f"{source.typed} has no {'function ' + repr(wanted) if wanted else 'cases'}; {hint}")
    return found


def _listed(source: SourceFile, wanted: str, lister: Lister) -> list[Case]:
    listed = lister({"do": "list", "loader": LOADER, "file": str(source.path)})
    if not isinstance(listed, str):
        return named(source, [source.case(**row) for row in listed], wanted)
    # Without their parameters, but enough for each to fail in its own cell with the file's error.
    names = [name for name, node in source.functions.items() if source.decorator(node)] or ["case"]
    names = [wanted.partition("[")[0]] if wanted else names
    unknown = ("Its parameters are known only once the file is imported with torch.",)
    return [replace(case, notes=unknown) for name in names for case in source.cases_of(name, declare())]
