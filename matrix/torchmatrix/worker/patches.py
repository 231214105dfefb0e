"""The registry of patches. Every function of torch's, Python's or a library's is replaced through it.

A patch names the questions whose answers need it. If it cannot be made, or the program removes it, `gaps` says so,
and the controller reports those answers as `unchecked`. The same goes for a private name that is only read.

    def counting(real):
        def backward(*arguments, **options):
            ...
            return real(*arguments, **options)

        return backward

    patches.replace("torch:autograd.backward", counting, needed_by=["result"])  # now, or once torch is imported
    patches.replace_on(type(optimizer), "step", counting, needed_by=["time"])  # on an object at hand
    counters = patches.find("torch._dynamo:utils.counters", needed_by=["compile"])  # None if it is missing

A path is `module:attribute.attribute`. Nothing here imports the module, and one that is never imported is no gap.
So put before the colon a module that will keep its name, and all that may be renamed after it.
A patch that no answer rests on, such as one that protects the user's files, has `needed_by=()`.
To watch modules, optimizers or compiled functions, subscribe to `events`, which shares one patch among watchers.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, Collection

from torchmatrix.portable.names import BYPASSED, MISSING

Make = Callable[[Any], Any]  # takes the real function, and returns its replacement
_OUR_REFERENCES = 2  # to a replacement: its patch's, and that of the call that counts them
_patches: list[Patch] = []
_noted: list[tuple[str, str, Collection[str]]] = []  # each gap's name and cause, and the questions that it affects


class Patch:
    def __init__(self, owner: Any, attribute: str, make: Make, needed_by: Collection[str], name: str) -> None:
        self.name, self.needed_by, self._owner, self._attribute = name, needed_by, owner, attribute
        self._real, self.make = getattr(owner, attribute), make
        self._replacement = make(self._real)

    def apply(self) -> None:
        setattr(self._owner, self._attribute, self._replacement)
        _patches.append(self)

    def undo(self) -> bool:
        """Put the real function back, unless something has been put over the patch. Return whether it is back."""
        if self not in _patches or self._current() is not self._replacement:
            return False
        setattr(self._owner, self._attribute, self._real)
        _patches.remove(self)
        return True

    def is_bypassed(self) -> bool:
        """Return whether something else is in its place. A wrapper that calls the patch must hold a reference to it."""
        code = getattr(self._replacement, "__code__", None)
        if code and getattr(self._current(), "__code__", None) is code:  # a copy, as `events` leaves for Dynamo
            return False
        return sys.getrefcount(self._replacement) <= _OUR_REFERENCES

    def _current(self) -> Any:
        return getattr(self._owner, "__dict__", {}).get(self._attribute)


def replace(path: str, make: Make, *, needed_by: Collection[str], optional: bool = False) -> None:
    """Replace what a path names with `make(real)`, as soon as its module is imported.

    `optional` is for a public function that some releases lack: no program can call it there, so that is no gap.
    """
    module, _, attributes = path.partition(":")
    inside, _, attribute = attributes.rpartition(".")

    def apply(imported: Any) -> None:
        owner = _follow(imported, inside)
        if not optional or hasattr(owner, attribute):
            replace_on(owner, attribute, make, needed_by=needed_by, name=path.replace(":", "."))

    after_import(module, apply)


def replace_on(owner: Any, attribute: str, make: Make, *, needed_by: Collection[str], name: str = "") -> Patch | None:
    """Replace an attribute of a module, class or instance with `make(real)`. Return None where that cannot be done."""
    name = name or f"{getattr(owner, '__name__', type(owner).__name__)}.{attribute}"
    if owner is not None and hasattr(owner, attribute):
        patch = Patch(owner, attribute, make, needed_by, name)
        try:
            patch.apply()
            return patch
        except (AttributeError, TypeError):  # a type that is written in C
            pass
    note_missing(name, needed_by=needed_by)
    return None


def undo(make: Make) -> bool:
    """Undo all patches that were made with this function. Return whether there were some, and all are gone."""
    undone = [each.undo() for each in reversed(_patches[:]) if each.make == make]
    return bool(undone) and all(undone)


def around(call: Callable[..., Any]) -> Make:
    """Return a `make` whose replacement is `call(real, *arguments, **options)`, under the real function's name."""
    return lambda real: functools.wraps(real)(lambda *arguments, **options: call(real, *arguments, **options))


def find(path: str, *, needed_by: Collection[str]) -> Any:
    """Return what a path names. Return None if its module is not imported, or if it is missing, which is a gap."""
    module, _, attributes = path.partition(":")
    if module not in sys.modules:
        return None
    found = _follow(sys.modules[module], attributes)
    if found is None:
        note_missing(path.replace(":", "."), needed_by=needed_by)
    return found


def note_missing(name: str, *, needed_by: Collection[str], why: str = MISSING) -> None:
    """Record that these questions cannot rely on something in this process, such as a counter."""
    if (name, why, needed_by) not in _noted:
        _noted.append((name, why, needed_by))


def gaps() -> dict[str, dict[str, str]]:
    """Return, by question, each name that it needs and cannot rely on, with the cause."""
    bypassed = [(each.name, BYPASSED, each.needed_by) for each in _patches if each.needed_by and each.is_bypassed()]
    found: dict[str, dict[str, str]] = {}
    for name, why, questions in (*_noted, *bypassed):
        for question in questions:
            found.setdefault(question, {})[name] = why
    return found


def _follow(owner: Any, attributes: str) -> Any:
    return functools.reduce(lambda each, name: getattr(each, name, None), filter(None, attributes.split(".")), owner)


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
            for adopt in self.waiting[name][:] if module.__spec__ is spec else ():  # a loader may serve many
                adopt(module)

        spec.loader.exec_module = exec_module
        return spec


_finder = _Finder()


def after_import(name: str, adopt: Callable[[Any], None]) -> None:
    """Call a function on a module as soon as it has been imported, without importing it."""
    if name in sys.modules:
        adopt(sys.modules[name])
    _finder.waiting.setdefault(name, []).append(adopt)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
