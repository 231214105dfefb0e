"""Prepares what a worker is started with: a copy of the bottom layers, and a clean set of variables."""

import functools
import hashlib
import os
from pathlib import Path

from torchmatrix.atomic import draft_of
from torchmatrix.errors import TorchmatrixError
from torchmatrix.model.columns import Column, Environment
from torchmatrix.resources import PACKAGE, cache_folder

# They would put another environment's packages, or another interpreter's behaviour, into the column.
_LEAKS = ("VIRTUAL_ENV", "PYTHONHOME", "PYTHONSTARTUP", "PYTHONINSPECT", "UV_PYTHON", "PYTHONDONTWRITEBYTECODE")
HANDED_OVER = "TORCHMATRIX_HANDED_OVER"  # to a shard, and not to its workers


@functools.cache
def worker_entry(cache: Path) -> Path:
    """Return the entry point of a copy of the worker in the cache.

    A worker never sees the controller's site-packages, whose numpy would replace the column's.
    """
    files = [PACKAGE / f"{name}.py" for name in ("__init__", "case", "signals")]
    files += sorted(file for name in ("portable", "worker") for file in (PACKAGE / name).rglob("*.py"))
    sources = {file.relative_to(PACKAGE.parent): file.read_bytes() for file in files}
    staged = cache / "worker" / hashlib.sha256(repr(sources).encode()).hexdigest()[:12]
    if not staged.is_dir():
        try:
            with draft_of(staged) as draft:
                for name, source in sources.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).write_bytes(source)
        except OSError as error:
            raise TorchmatrixError(f"cannot write to {cache}: {error.strerror}; set TORCHMATRIX_CACHE") from None
    return staged / "torchmatrix" / "worker" / "__main__.py"


def worker_command(environment: Environment, descriptor: int) -> list[str]:
    return [environment.python, str(worker_entry(cache_folder())), "parent", str(descriptor)]


def worker_variables(column: Column, environment: Environment, of_run: dict[str, str]) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in (*_LEAKS, HANDED_OVER)}
    variables["PYTHONPYCACHEPREFIX"] = environment.bytecode
    variables["PATH"] = os.pathsep.join([os.path.dirname(environment.python), variables.get("PATH", os.defpath)])
    variables["MPLBACKEND"] = "agg"  # a script's plot window would wait for ever
    if column.recipe is not None:
        variables["PYTHONNOUSERSITE"] = "1"
        variables["PYTHONPATH"] = _own_code_only(variables.get("PYTHONPATH", ""))
    if environment.paths:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*environment.paths, variables.get("PYTHONPATH")]))
    if column.threads:
        variables |= dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(column.threads))
    of_run = {name: value for name, value in of_run.items() if name != "OMP_NUM_THREADS" or name not in variables}
    return variables | environment.variables | of_run | column.env


def _own_code_only(path: str) -> str:
    """Return a PYTHONPATH without the folders that have a torch or numpy of their own."""
    folders = [Path(folder) for folder in path.split(os.pathsep) if folder]
    kept = [folder for folder in folders if not any((folder / name).is_dir() for name in ("torch", "numpy"))]
    return os.pathsep.join(map(str, kept))
