"""Names modules as `named_modules()` of their outermost owner does."""

from __future__ import annotations

import gc
from collections import Counter
from typing import Any, Iterable, Iterator, NamedTuple


class Named(NamedTuple):
    root: int
    name: str
    type: str


def _without_wrappers(root: Any) -> Iterator[tuple[str, Any]]:
    """Yield the modules under the names that they had before torch.compile or DistributedDataParallel wrapped them."""
    plain: dict[str, tuple[str, Any]] = {}
    for name, module in root.named_modules():
        outer, _, word = name.rpartition(".")
        prefix, owner = plain.get(outer, ("", None))
        is_wrapped = word == "_orig_mod" or (word == "module" and type(owner).__name__ == "DistributedDataParallel")
        plain[name] = prefix if is_wrapped else ".".join(filter(None, [prefix, word])), module
        yield plain[name]


class ModuleNames:
    def __init__(self, module_class: type) -> None:
        self._class = module_class
        self._named: dict[int, Named] = {}
        self._roots: list[Any] = []  # also keeps them alive, so that no id is used twice

    def of(self, module: Any) -> Named:
        if id(module) not in self._named:
            # A layer may be called without the model that holds it, so that model is looked for.
            owners = [each for each in self.alive() if any(m is module for m in each.modules())]
            root = max(owners, key=lambda each: len(list(each.modules())), default=module)
            self._roots.append(root)
            for name, each in _without_wrappers(root):
                self._named.setdefault(id(each), Named(len(self._roots) - 1, name, type(each).__name__))
        return self._named[id(module)]

    def alive(self) -> list[Any]:
        return [each for each in gc.get_objects() if issubclass(type(each), self._class) and "_modules" in vars(each)]

    def known(self) -> list[Any]:
        return [each for root in self._roots for each in root.modules()]

    def root(self, named: Named) -> Any:
        return self._roots[named.root]

    def whole_names(self, found: Iterable[Named]) -> dict[Named, str]:
        """Return unique names. The largest model's are plain, and any other's begin with its class."""
        largest = max(range(len(self._roots)), key=lambda root: len(list(self._roots[root].modules())), default=0)
        seen: Counter[str] = Counter()
        prefixes = []
        for number, root in enumerate(self._roots):
            kind = type(root).__name__
            seen[kind] += 1
            prefixes.append("" if number == largest else f"({kind})" if seen[kind] == 1 else f"({kind} {seen[kind]})")
        return {each: ".".join(filter(None, [prefixes[each.root], each.name])) for each in found}
