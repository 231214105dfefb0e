"""Target source: any other Python file, which runs as a script."""

import ast
import re
from itertools import islice
from pathlib import Path
from typing import Any

from torchmatrix.config.settings import Settings
from torchmatrix.envs.plan.axes import parse_axes
from torchmatrix.envs.project import git
from torchmatrix.errors import InputError
from torchmatrix.model.cases import SERVER, Case
from torchmatrix.portable.reading import read_program
from torchmatrix.targets.parsing import parse
from torchmatrix.targets.syntax import LONGEST_SOURCE, read_bytes
from torchmatrix.targets.typed import Found, Target

_IMPORTS_TORCH = re.compile(r"^\s*(?:import|from)\s.*\btorch", re.M)
_SETS_VARIABLES = re.compile(r"\b(?:environ|putenv|load_dotenv)\b")
# Where writes are real, two copies that write the same file must not be alive together.
_SHARES_RESOURCES = re.compile(
    r"""\bopen\(.*["'][wax]b?\+?["']|\.(?:save\w*|dump|write_text|write_bytes|to_csv|bind)\("""
    r"|\b(?:mkdir|rmtree|unlink|os\.remove|init_process_group)\b"
)
_STARTS_RANKS = re.compile(
    r"""\b(?:mp|multiprocessing)\.(?:spawn|start_processes)\("""
    r"""|["'](?:torchrun|accelerate|torch\.distributed\.(?:run|launch))\b"""
    r"""|\bstrategy\s*=\s*(?:["'](?:ddp|fsdp)|(?:DDP|FSDP)Strategy)"""
)
_MOST_FILES = 5000  # searched for the function that --step names


def find(target: Target) -> Found:
    if not target.is_file:
        return ()
    if target.python.only_defines and not _computes(target.python.tree):
        raise InputError(
            f"{target.path} only defines functions or classes and calls none, so running it would time nothing. "
            "Call one at its end, or mark it with @torchmatrix.case"
        )
    return [program_case(target, "script")]


def is_program(case: Case) -> bool:
    return case.loader in ("script", "notebook", "module")


def _computes(tree: ast.Module) -> bool:
    """Return whether an assignment at the top works on what another has made."""
    assignments = [node for node in tree.body if isinstance(node, ast.Assign)]
    made = {each.id for node in assignments for each in node.targets if isinstance(each, ast.Name)}
    work = (each for node in assignments for each in ast.walk(node.value) if isinstance(each, ast.Call | ast.BinOp))
    return any(getattr(each, "id", None) in made for node in work for each in ast.walk(node))


def program_case(target: Target, loader_name: str) -> Case:
    """Return the case of a program, with what can be told by reading it."""
    path, settings = target.path, target.settings
    digest, _ = read_bytes(path)
    script = read_program(str(path))
    tree = parse(script.code, path)
    if settings.step and not settings.project:
        _require_function(settings.step, script.code, path)
    refs = [setting.value for axis in parse_axes(settings.vary) for setting in axis if setting.kind == "git"]
    versions = [script.code, *(git.contents(path, ref) for ref in refs)]
    return Case(
        id=path.stem,
        file=str(path.absolute()),
        loader=loader_name,
        target=target.name,
        **program_options(settings),
        doc=ast.get_docstring(tree) or "",
        source="\n".join(script.shown)[:LONGEST_SOURCE],
        digest=digest,
        fresh=any(_SETS_VARIABLES.search(_IMPORTS_TORCH.split(code, 1)[0]) for code in versions),
        starts_ranks=bool(_STARTS_RANKS.search(script.code)),
        alone=bool(settings.really_written and _SHARES_RESOURCES.search(re.sub(r"(?m)(^|\s)#.*", "", script.code))),
        notes=(f"Skipped, and never executed: {'; '.join(script.skipped)}",) if script.skipped else (),
    )


def program_options(settings: Settings) -> dict[str, Any]:
    """Return the fields of a program's case that follow from the settings."""
    steps = {"steps": settings.steps, "step": settings.step or ""}
    kind = {"kind": SERVER, "load": settings.load} if settings.load else {"kind": "script"}
    return {**kind, "args": settings.args, "nproc": settings.nproc, **steps}


def _require_function(name: str, code: str, script: Path) -> None:
    """Refuse a name that nothing defines, since a program without an end would be watched until its timeout."""
    defines = re.compile(rf"\bdef\s+{name}\b".encode())
    files = list(islice(script.resolve().parent.rglob("*.py"), _MOST_FILES))
    if "." in name or defines.search(code.encode()) or len(files) == _MOST_FILES:
        return
    if not any(file.is_file() and defines.search(file.read_bytes()) for file in files):
        raise InputError(
            f"--step {name}: neither {script} nor a file beside it defines that function. "
            f"Name a library's with its class or module, as in Trainer.{name}"
        )
