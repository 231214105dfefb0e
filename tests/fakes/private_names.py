"""Lists the private names of torch's that the workers' source uses. As a script, it prints those that torch lacks."""

import ast
import functools
import importlib
import json
import re
import sys
import sysconfig
from pathlib import Path

PRIVATE = r"_[A-Za-z]\w*"
TORCH = r"""(?:sys\.modules\['torch'\]|self\._torch|torch)(?=\.)"""


def used_in(folder):
    """Return the paths from `torch` on, and the private attributes of objects that may be anyone's."""
    nodes = [node for file in folder.rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    texts -= {getattr(part, "value", "") for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    chains = {re.sub(f"^{TORCH}", "torch", ast.unparse(node)) for node in nodes if isinstance(node, ast.Attribute)}
    chains = {chain for chain in chains if chain.partition(".")[0] not in sys.stdlib_module_names}
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    dotted = {
        *texts,
        *(f"torch.{text}" for text in texts if text.startswith("_C.")),
        *chains,
        *(f"{node.module}.{each.name}" for node in imports for each in node.names),
    }
    patched = {text.replace(":", ".") for text in texts if re.fullmatch(r"torch(\.\w+)*:[\w.]+", text)}
    paths = patched | {each for each in dotted if re.fullmatch(rf"torch(\.\w+)*\.{PRIVATE}(\.\w+)*", each)}
    ours = {node.name for node in nodes if isinstance(node, (ast.FunctionDef, ast.ClassDef))}
    ours |= {chain.split(".")[1] for chain in chains if chain.startswith("self.")}
    words = texts | {chain.rpartition(".")[2] for chain in chains}
    in_paths = {word for path in paths for word in path.split(".")}
    return sorted(paths), sorted({word for word in words - in_paths if re.fullmatch(PRIVATE, word)} - ours)


def exists(path):
    def follow(owner, name):
        return getattr(owner, name) if hasattr(owner, name) else importlib.import_module(f"{owner.__name__}.{name}")

    try:
        functools.reduce(follow, path.split(".")[1:], importlib.import_module("torch"))
    except (ImportError, AttributeError):
        return False
    return True


def private_words(folder):
    files = [file for file in Path(folder).rglob("*.py*") if file.suffix in (".py", ".pyi")]
    own = [file for file in files if not {"site-packages", "test"} & set(file.relative_to(folder).parts)]
    return {word for file in own for word in re.findall(rf"\b{PRIVATE}", file.read_text(errors="replace"))}


def lacking(folder):
    """An attribute's owner is not known, so it is sought anywhere in torch, and in Python's own library."""
    paths, attributes = used_in(folder)
    torch = importlib.import_module("torch")
    known = {*dir(torch.Tensor), *dir(torch._C), *private_words(Path(torch.__file__).parent)}
    known |= private_words(sysconfig.get_path("stdlib"))
    return [*(path for path in paths if not exists(path)), *(word for word in attributes if word not in known)]


if __name__ == "__main__":
    print(json.dumps(lacking(Path(sys.argv[1]))))
