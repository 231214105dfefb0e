"""Looks up names and keywords of torch's in the installed release. Nothing is called."""

from __future__ import annotations

import dis
import importlib
import inspect
import warnings
from typing import Any

from torchmatrix.portable.messages import Task
from torchmatrix.worker.process.link import Link


def perform(link: Link, task: Task) -> Any:
    warnings.simplefilter("ignore")
    return {"names": {name: _described(name) for name in task["names"]}}


def _described(name: str) -> dict[str, Any]:
    """Return `exists`, and `keywords` where all that it takes are known. Return nothing where that cannot be told."""
    try:
        found = look_up(name)
    except (AttributeError, ModuleNotFoundError) as error:
        is_torchs = isinstance(error, AttributeError) or (error.name or "").startswith("torch.")
        return {"exists": False} if is_torchs else {}
    except Exception:
        return {}
    if only_raises(found):
        return {"exists": False}
    try:
        parameters = inspect.signature(found).parameters.values()
        # A decorator may take keywords that the function under it lacks, as one that renames them does.
        outer = inspect.signature(found, follow_wrapped=False).parameters.values()
    except (TypeError, ValueError):  # a module, or a function written in C++
        return {"exists": True}
    takes_any = any(each.kind == each.VAR_KEYWORD for each in (*parameters, *outer))
    return {"exists": True, "keywords": [each.name for each in parameters], "takes_any": takes_any}


def look_up(name: str) -> Any:
    first, *words = name.split(".")
    found = importlib.import_module(first)
    for word in words:
        is_unloaded = inspect.ismodule(found) and not hasattr(found, word) and hasattr(found, "__path__")
        found = importlib.import_module(f"{found.__name__}.{word}") if is_unloaded else getattr(found, word)
    return found


def only_raises(function: Any) -> bool:
    """Return whether a function is left only to say that it was removed, as `torch.symeig` is."""
    if not inspect.isfunction(function) or "removed" not in str(function.__code__.co_consts):
        return False
    names = [each.opname for each in dis.get_instructions(function)]
    return "RAISE_VARARGS" in names and not any("JUMP" in each for each in names)
