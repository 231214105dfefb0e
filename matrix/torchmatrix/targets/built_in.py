"""Target source: a built-in case or topic, by its name."""

import os

from torchmatrix.config.settings import matches
from torchmatrix.config.values import nearest
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.resources import shipped
from torchmatrix.targets.syntax import SourceFile
from torchmatrix.targets.typed import Found, Target

EXTRA = "extra"  # the tag of built-in cases that the default selection leaves out


def find(target: Target) -> Found:
    return [case for case in suite() if target.text == case.target or matches(case.id, target.text)]


def suite() -> list[Case]:
    files = sorted(shipped("cases").glob("*.py"))
    return [case for path in files for case in SourceFile(path, path.stem).declared() or ()]


def unknown(target: Target) -> InputError:
    """Return the error for a target that names nothing, with the nearest built-in name."""
    name = target.name
    if target.path.suffix.lower() in (".py", ".ipynb") or os.sep in name or ".py:" in name:
        hint = "; a function is named as file.py::function" if ".py:" in name else ""
        return InputError(f"there is no file or folder {name}{hint}")
    hint = nearest(target.text, {name for case in suite() for name in (case.target, case.id.partition("[")[0])})
    advice = hint if "?" in hint else "see torchmatrix list"
    return InputError(f"{target.text!r} is no file, folder or built-in case; {advice}")
