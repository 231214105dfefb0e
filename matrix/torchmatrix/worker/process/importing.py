"""Calls a function on a module as soon as it has been imported, without importing it."""

from __future__ import annotations

import sys
from typing import Any, Callable


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[Any], None]]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.waiting:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec: Any = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return spec
        real = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            real(module)
            for adopt in self.waiting[name] if module.__spec__ is spec else ():  # a loader may serve many
                adopt(module)

        spec.loader.exec_module = exec_module
        return spec


_finder = _Finder()


def after_import(name: str, adopt: Callable[[Any], None]) -> None:
    if name in sys.modules:
        adopt(sys.modules[name])
    _finder.waiting.setdefault(name, []).append(adopt)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
