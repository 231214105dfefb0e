"""Target source: `-m package.module`."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from torchmatrix.config.settings import Settings
from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.targets.script import program_case, program_options
from torchmatrix.targets.typed import Target


def find(settings: Settings) -> list[Case]:
    if settings.module is None:
        return []
    name, project = settings.module, Path(settings.project or ".").expanduser()
    top, path = name.partition(".")[0], Path(*name.split("."))
    roots = [
        Path(),
        project,
        project / "src",
        *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))),
    ]
    files = [file for root in roots for file in (root / path / "__main__.py", root / f"{path}.py") if file.is_file()]
    if files:
        case = program_case(Target(str(files[0]), settings), "module")
        return [replace(case, id=name, function=name, target="")]
    is_own = any((root / top / "__init__.py").is_file() for root in roots)
    brings_packages = settings.sources.packages or settings.requirements or settings.project or settings.vary
    may_be_installed = top == "torch" or top in sys.stdlib_module_names or brings_packages
    if is_own or not (may_be_installed or any(not spec[:1].isdigit() for spec in settings.torch)):
        raise InputError(
            f"-m: there is no module {name} to run. Name your project with --project, or a library with --with"
        )
    # An installed one, which only a column can find.
    return [Case(id=name, file=os.path.abspath(name), function=name, loader="module", **program_options(settings))]
