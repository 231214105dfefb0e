"""Target source: any other Python file, which runs as a script."""

import ast
import re
import warnings

from torchmatrix.errors import InputError
from torchmatrix.model.cases import Case
from torchmatrix.targets.syntax import read_bytes
from torchmatrix.targets.typed import Found, Target
from torchmatrix.worker.loaders import loader

_IMPORTS_TORCH = re.compile(r"^\s*(?:import|from)\s.*\btorch", re.M)
_SETS_VARIABLES = re.compile(r"\b(?:environ|putenv|load_dotenv)\b")
# Two copies that write the same file or open the same port must not be alive together.
_SHARES_RESOURCES = re.compile(
    r"""\bopen\(.*["'][wax]b?\+?["']|\.(?:save\w*|dump|write_text|write_bytes|to_csv|bind)\("""
    r"|\b(?:mkdir|rmtree|unlink|os\.remove|init_process_group)\b"
)
_LONGEST_SOURCE = 20_000


def find(target: Target) -> Found:
    return [program_case(target, "script")] if target.is_file else ()


def program_case(target: Target, loader_name: str) -> Case:
    """Return the case of a program, with what can be told by reading it."""
    path = target.path
    digest, _ = read_bytes(path)
    try:
        script = loader(loader_name).read(str(path))
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(script.code)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno} is not valid Python: {error.msg}") from None
    imports = _IMPORTS_TORCH.search(script.code)
    before_torch = script.code[: imports.start()] if imports else script.code
    return Case(
        id=path.stem,
        file=str(path.absolute()),
        kind="script",
        loader=loader_name,
        target=target.name,
        args=target.args,
        doc=ast.get_docstring(tree) or "",
        source="\n".join(script.shown)[:_LONGEST_SOURCE],
        digest=digest,
        fresh=_SETS_VARIABLES.search(before_torch) is not None,
        alone=_SHARES_RESOURCES.search(script.code) is not None,
        notes=(f"Skipped, and never executed: {'; '.join(script.skipped)}",) if script.skipped else (),
    )
