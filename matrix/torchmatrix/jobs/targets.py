"""From TARGETs to cases."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.case import declare
from torchmatrix.config.keys import nearest
from torchmatrix.config.settings import Settings, matches
from torchmatrix.errors import InputError
from torchmatrix.jobs.scanning import SourceFile
from torchmatrix.jobs.script_targets import script_case
from torchmatrix.model.cases import Case
from torchmatrix.protocol import Message
from torchmatrix.resources import shipped

MAX_CASES = 5000
EXTRA = "extra"  # the tag of built-in cases that the default selection leaves out
# Lists a file's cases in a worker; None if it cannot be imported.
Lister = Callable[[Path], list[Message] | None]


class Unlisted(NamedTuple):
    """A case file whose cases are known only once a worker has imported it."""

    source: SourceFile
    wanted: str = ""


class Targets:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._found = [entry for typed in settings.targets for entry in _resolve(typed)]
        if not settings.targets:
            everything = settings.all or settings.tags or settings.select
            self._found = [case for case in built_in() if everything or EXTRA not in case.tags]
        if not self.needs_worker:
            self.cases(lambda _: None)  # bad input is refused before anything is installed

    @property
    def needs_worker(self) -> bool:
        return any(isinstance(entry, Unlisted) for entry in self._found)

    @property
    def scripts(self) -> list[Case]:
        return [entry for entry in self._found if isinstance(entry, Case) and entry.kind == "script"]

    @property
    def files(self) -> dict[Path, str]:
        """Each file's digest."""
        return dict(
            (Path(entry.file), entry.digest) if isinstance(entry, Case) else (entry.source.path, entry.source.digest)
            for entry in self._found
        )

    def cases(self, lister: Lister) -> list[Case]:
        found = [c for entry in self._found for c in ([entry] if isinstance(entry, Case) else _listed(entry, lister))]
        unique = list({(os.path.realpath(c.file), c.function, c.position): c for c in found}.values())
        chosen = _select(unique, self._settings)
        if len(chosen) > MAX_CASES:
            raise InputError(f"{len(chosen)} cases were selected; the limit is {MAX_CASES}. Narrow them with -k")
        for case_id, count in Counter(case.id for case in chosen).items():
            if count > 1:
                files = " and ".join(dict.fromkeys(case.target for case in chosen if case.id == case_id))
                raise InputError(f"{count} cases in {files} have the id {case_id}; rename a file or change a parameter")
        return chosen


def built_in() -> Iterator[Case]:
    for path in sorted(shipped("cases").glob("*.py")):
        yield from SourceFile(path, path.stem).declared() or ()


def _resolve(typed: str) -> Sequence[Case | Unlisted]:
    name, _, wanted = (typed, "", "") if os.path.exists(typed) else typed.partition("::")
    path = Path(name).expanduser()
    exists = name != "" and os.path.exists(path)
    if exists and path.is_dir():
        return _folder(path)
    if exists and path.suffix == ".ipynb":
        return [script_case(path, name)]
    if exists:
        source = SourceFile(path, name)
        return _function(source, wanted) if wanted else _case_file(source) or [script_case(path, name)]
    suite = list(built_in())
    if named := [case for case in suite if typed == case.target or matches(case.id, typed)]:
        return named
    if path.suffix in (".py", ".ipynb") or os.sep in name or ".py:" in name:
        hint = "; a function is named as file.py::function" if ".py:" in name else ""
        raise InputError(f"there is no file or folder {name}{hint}")
    known = {name for case in suite for name in (case.target, case.id.partition("[")[0])}
    hint = nearest(typed, known)
    raise InputError(
        f"{typed!r} is no file, folder or built-in case; {hint if '?' in hint else 'see torchmatrix list'}"
    )


def _case_file(source: SourceFile) -> Sequence[Case | Unlisted]:
    if not source.declares_cases:
        return source.undecorated()
    return source.declared() or [Unlisted(source)]


def _folder(folder: Path) -> list[Case | Unlisted]:
    """Scripts run only when they are named: a folder may hold any kind of program."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(f for f in folders if f[0] not in "._" and not Path(parent, f, "pyvenv.cfg").exists())
        files += [Path(parent, name) for name in sorted(names) if name.endswith(".py") and name[0] not in "._"]
    found = [entry for path in files for entry in _case_file(SourceFile(path, str(path)))]
    if not found:
        hint = f"; to run a script, name it, as in {files[0]}" if files else ""
        raise InputError(f"{folder} holds no case file{hint}")
    return found


def _function(source: SourceFile, wanted: str) -> Sequence[Case | Unlisted]:
    name = wanted.partition("[")[0]
    node = source.functions.get(name)
    if node and not source.decorator(node) and (source.declared() is not None or not node.args.args):
        return source.cases_of(name, declare())
    cases = source.declared()
    if cases is None:
        return [Unlisted(source, wanted)]
    if not node and name.isidentifier() and source.binds(name):
        return source.cases_of(name, declare())
    return _named(source, cases, wanted)


def _named(source: SourceFile, cases: list[Case], wanted: str) -> list[Case]:
    named = [case for case in cases if not wanted or matches(case.id, f"{source.path.stem}.{wanted}")]
    if not named:
        known = {*source.functions, *(case.id.removeprefix(f"{source.path.stem}.") for case in cases)}
        hint = nearest(wanted, known) if known else "it defines none"
        raise InputError(f"{source.typed} has no {'function ' + repr(wanted) if wanted else 'cases'}; {hint}")
    return named


def _listed(entry: Unlisted, lister: Lister) -> list[Case]:
    source = entry.source
    listed = lister(source.path)
    if listed is None:
        # Without their parameters, but enough for each to fail in its own cell with the file's error.
        names = [name for name, node in source.functions.items() if source.decorator(node)] or ["case"]
        names = [entry.wanted.partition("[")[0]] if entry.wanted else names
        unknown = ("Its parameters are known only once the file is imported with torch.",)
        return [replace(case, notes=unknown) for name in names for case in source.cases_of(name, declare())]
    cases = [source.case(**{key: value for key, value in row.items() if key != "params"}) for row in listed]
    return _named(source, cases, entry.wanted)


def _select(cases: list[Case], settings: Settings) -> list[Case]:
    known_tags = {tag for case in cases for tag in case.tags}
    for tag in set(settings.tags) - known_tags:
        raise InputError(f"no case has the tag {tag!r}" + (f"; {nearest(tag, known_tags)}" if known_tags else ""))
    tagged = [case for case in cases if not settings.tags or set(settings.tags) & set(case.tags)]
    chosen: set[str] = set()
    for text in settings.select:
        exact = {case.id for case in tagged if case.id == text}
        chosen |= exact or {case.id for case in tagged if text.lower() in case.id.lower() or matches(case.id, text)}
    if settings.select and not chosen:
        raise InputError(f"-k {settings.select[0]!r} matches none of the {len(tagged)} cases; see torchmatrix list")
    return [case for case in tagged if not settings.select or case.id in chosen]
