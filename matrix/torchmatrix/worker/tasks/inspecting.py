"""Tells what an installed release is like: its settings, its functions' signatures, and what a short script prints."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import io
import pkgutil
import re
from typing import Any, Iterator

from torchmatrix.portable.messages import Task
from torchmatrix.worker.column.describing import read_setting
from torchmatrix.worker.process.functions import look_up
from torchmatrix.worker.process.link import Link

_PLAIN = (type(None), bool, int, float, str)
_COMPILERS = ("_dynamo", "_inductor", "_functorch")
_BACKENDS = {"cpu": ("mha", "mkldnn", "cuda", "opt_einsum"), "cuda": ("mha", "cuda", "cudnn", "opt_einsum")}
# A function that reads a switch, and the one that sets it.
_PAIRS = ((r"get_(\w+)", r"set_\1"), (r"(\w+)_enabled", r"enable_\1"), (r"(\w+)_allowed", r"allow_\1"))
_Setting = Any  # its path, its value, and whether it is set by a call


def perform(link: Link, task: Task) -> Any:
    if "code" in task:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(task["code"], "<reproducer>", "exec"), {"__name__": "__main__"})
        return {"printed": printed.getvalue()}
    if "functions" in task:
        return {"functions": {path: _described(path) for path in task["functions"]}}
    settings = _of_compilers() if task["group"] == "compiler" else _of_backends(task["device"].partition(":")[0])
    return {"settings": list(settings)}


def _described(path: str) -> dict[str, Any] | None:
    try:
        function = look_up(path)
    except (ImportError, AttributeError):
        return None
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except (TypeError, ValueError):  # a module, or a function written in C++
        return {}
    return {
        "signature": ", ".join(str(each.replace(annotation=each.empty)) for each in parameters),
        "arguments": [each.name for each in parameters],
        "defaults": {each.name: each.default for each in parameters if type(each.default) in _PLAIN},
        "doc": inspect.getdoc(function) or "",
    }


def _of_compilers() -> Iterator[_Setting]:
    for name in _COMPILERS:
        with contextlib.suppress(ImportError):
            config = importlib.import_module(f"torch.{name}.config")
            for key in list(getattr(config, "_config", ())):
                with contextlib.suppress(AttributeError):
                    value: Any = functools.reduce(getattr, key.split("."), config)
                    if type(value) in _PLAIN and "/" not in str(value):
                        yield f"{name}.config.{key}", value, False


def _of_backends(device: str) -> Iterator[_Setting]:
    import torch.backends

    known = {each.name for each in pkgutil.iter_modules(torch.backends.__path__)}
    for name in (each for each in _BACKENDS.get(device, ("mha",)) if each in known):
        module = importlib.import_module(f"torch.backends.{name}")
        words = [
            word for word in {*dir(module), *dir(type(module)), *dir(getattr(module, "m", module))} if word[0] != "_"
        ]
        for word in sorted(words):
            setters = [re.sub(reads, sets, word) for reads, sets in _PAIRS if re.fullmatch(reads, word)]
            setter = next((each for each in setters if each in words), "")
            is_switch = setter or word in dir(type(module))
            if is_switch and isinstance(value := read_setting(f"backends.{name}.{word}"), bool):
                yield f"backends.{name}.{setter or word}", value, bool(setter)
    for word in ("allow_tf32", "allow_fp16_reduced_precision_reduction", "allow_bf16_reduced_precision_reduction"):
        if device == "cuda" and isinstance(value := read_setting(f"backends.cuda.matmul.{word}"), bool):
            yield f"backends.cuda.matmul.{word}", value, False
