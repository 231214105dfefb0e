"""Names a program's modules, and tells which layer each one's parameters belong to."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any, Iterator

from torchmatrix.worker.explaining.modules import ModuleNames


class Names:
    """A layer is a module that is called. One that is not, such as attention's `out_proj`, is part of its caller."""

    def __init__(self) -> None:
        self._finder = ModuleNames(sys.modules["torch"].nn.Module)
        self._names: dict[int, str] = {}
        self._roots: dict[int, Any] = {}  # by each module
        self._layers: dict[int, str] = {}
        self._called: set[int] = set()

    def of(self, module: Any) -> str | None:
        return self._names.get(id(module))

    def model_of(self, module: Any) -> Any:
        """Return the model that a module is in. Its modules have names from then on."""
        if id(module) not in self._names:
            root = self._finder.root(self._finder.of(module))
            inside = {id(each): self._finder.of(each) for each in root.modules()}
            whole = self._finder.whole_names(inside.values())
            self._names.update({key: whole[each] for key, each in inside.items()})
            self._roots.update(dict.fromkeys(inside, root))
        return self._roots[id(module)]

    def models(self) -> list[Any]:
        for module in () if self._roots else self._finder.alive():
            self.model_of(module)
        return list({id(each): each for each in self._roots.values()}.values())

    def claim(self, layer: str, module: Any, is_whole: bool) -> list[Any]:
        """Return the modules that are part of a layer that is being called. Compiled code is taken whole."""
        self._called.add(id(module))
        parts = [each for each in (module.modules() if is_whole else self._uncalled(module)) if id(each) in self._names]
        self._layers.update((id(each), layer) for each in parts)
        return parts

    def layer_of(self, module: Any) -> str | None:
        """Return the layer that a module was last part of."""
        return self._layers.get(id(module))

    def _uncalled(self, module: Any) -> Iterator[Any]:
        yield module
        for child in module.children():
            if id(child) not in self._called:
                yield from self._uncalled(child)


def is_compiled(module: Any) -> bool:
    """Return whether a module is what torch.compile has returned, or has had its own `compile` called."""
    return type(module).__name__ == "OptimizedModule" or bool(vars(module).get("_compiled_call_impl"))


def named_arguments(module: Any, arguments: Any, options: Any) -> dict[str, Any]:
    """Return the arguments by name, since a release may pass by keyword what another passes by position."""
    names = _parameters(module.__class__)
    return {**{names[at] if at < len(names) else str(at): each for at, each in enumerate(arguments)}, **options}


@functools.lru_cache(maxsize=None)
def _parameters(module_class: type) -> list[str]:
    forward = getattr(module_class, "forward", None)
    found = list(inspect.signature(forward).parameters.values())[1:] if inspect.isfunction(forward) else []
    return [each.name for each in found if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
