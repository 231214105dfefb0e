"""Compares what goes into and out of each module, forwards and backwards, without a hook that torch could see."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, Iterator

from torchmatrix.portable.compared import INPUT, INTO, LOSS, OUT_OF, OUTPUT, Key
from torchmatrix.worker.comparing.side import Side, rounding_of
from torchmatrix.worker.comparing.sketch import is_plain, unseen
from torchmatrix.worker.comparing.state import State
from torchmatrix.worker.explaining.modules import ModuleNames

_MOST_TENSORS = 8  # of a call's inputs, and of its outputs
_SHARED_BYTES = 64 << 20  # a larger input or output is compared, and not taken over
_NEAR_TIE = 32  # rounding errors of the largest score


class Modules:
    def __init__(self, side: Callable[[], Side | None], state: State) -> None:
        self._side, self._state = side, state
        self._finder = ModuleNames(sys.modules["torch"].nn.Module)
        self._names: dict[int, str] = {}
        self._roots: dict[int, Any] = {}  # by each module
        self._started: set[int] = set()
        self._scores: Any = None  # the last floating tensor, from which a token may be chosen
        self.stack: list[str] = []

    def entered(self, side: Side, module: Any, arguments: Any, options: Any) -> Key | None:
        is_outermost = not self.stack
        if is_outermost and id(module) not in self._names:
            self._learn(module)
        if id(module) not in self._names or side.is_full:
            return None
        name, root = self._names[id(module)], self._roots[id(module)]
        if is_outermost:
            self._make_equal(side, root)
        call = Key("input" if is_outermost else "forward", INPUT, name, "", side.numbered(name).rpartition("#")[2])
        self._compare(side, call, (arguments, options), OUT_OF, is_outermost)
        return call

    def entered_function(self, side: Side, arguments: Any, options: Any) -> Key:
        """Enter a compiled function. It may call any model that exists, so all of those are made equal."""
        if not self._roots:
            for root in self._finder.alive():
                self._learn(root)
        for root in {id(each): each for each in self._roots.values()}.values() if not self.stack else ():
            self._make_equal(side, root)
        call = Key(
            "forward" if self.stack else "input", INPUT, self.innermost or "", "", side.numbered("compiled function")
        )
        self._compare(side, call, (arguments, options), OUT_OF, not self.stack)
        return call

    @property
    def innermost(self) -> str | None:
        return self.stack[-1] if self.stack else None

    def left(self, side: Side, call: Key, result: Any) -> None:
        self._compare(side, call._replace(phase="forward", role=OUTPUT), result, INTO, not self.stack)

    def before_backward(self, side: Side, roots: Any) -> None:
        for loss in (each for each in tensors(roots) if each.numel() == 1 and not each.is_complex()):
            key = Key("forward", LOSS, "", "", side.numbered(LOSS))
            side.compare(key, loss)
            theirs, _ = side.tell(f"value {key.text}", float(loss.detach()))
            side.found["losses"] += [] if theirs is None else [(theirs, float(loss.detach()))]

    def _make_equal(self, side: Side, root: Any) -> None:
        if side.numbered(f"root {id(root)}").endswith("#1"):
            self._state.before_model(side, root, self._names, is_first=id(root) not in self._started)
            self._started.add(id(root))

    def _learn(self, module: Any) -> None:
        if id(module) in self._names:
            return
        named = self._finder.of(module)
        root = self._finder.root(named)
        inside = {id(each): self._finder.of(each) for each in root.modules()}
        whole = self._finder.whole_names(inside.values())
        self._names.update({key: whole[each] for key, each in inside.items()})
        self._roots.update(dict.fromkeys(inside, root))

    def _compare(self, side: Side, call: Key, values: Any, gradient: str, is_shared: bool) -> None:
        for place, tensor in zip(range(_MOST_TENSORS), tensors(values)):
            key = call._replace(item=str(place))
            error = side.compare(key, tensor)
            is_choice = call.role == OUTPUT and not tensor.is_floating_point()
            if (is_shared or is_choice) and tensor.numel() * tensor.element_size() <= _SHARED_BYTES:
                own = tensor.detach().cpu().clone() if error and call.role == OUTPUT else None
                theirs = side.share(key.text, tensor)
                if own is not None and theirs is not None:
                    self._note_ties(side, key, own, theirs.cpu())
            if tensor.is_floating_point():
                self._scores = tensor.detach() if tensor.numel() * tensor.element_size() <= _SHARED_BYTES else None
            if tensor.requires_grad and not tensor.is_leaf and sys.modules["torch"].is_grad_enabled():
                tensor.register_hook(
                    functools.partial(self._on_gradient, side, key._replace(phase="backward", role=gradient))
                )

    @unseen
    def _note_ties(self, side: Side, key: Key, own: Any, theirs: Any) -> None:
        """Note where the columns would choose differently, and whether the two choices scored nearly the same."""
        scores = own if own.is_floating_point() else self._scores
        if own.is_floating_point() and own.dim() and own.numel():
            own, theirs = own.float().argmax(-1), theirs.float().argmax(-1)
        if (
            scores is None
            or not scores.dim()
            or own.numel() * scores.shape[-1] != scores.numel()
            or own.is_floating_point()
        ):
            return
        rows, picks = scores.cpu().reshape(own.numel(), -1), [each.reshape(-1, 1).long() for each in (own, theirs)]
        if any(bool(((each < 0) | (each >= rows.shape[1])).any()) for each in picks) or picks[0].equal(picks[1]):
            return
        gaps = (rows.double().gather(1, picks[0]) - rows.double().gather(1, picks[1])).abs()
        allowed = _NEAR_TIE * rounding_of(rows) * rows.double().nan_to_num(0, 0, 0).abs().amax(1, keepdim=True)
        side.found["ties"].append((key.text, bool((gaps <= allowed).all())))

    def _on_gradient(self, side: Side, key: Key, gradient: Any) -> None:
        if self._side() is side and is_plain(gradient):
            side.compare(key, gradient)


def tensors(value: Any, depth: int = 3) -> Iterator[Any]:
    if is_plain(value):
        yield value
    elif depth and isinstance(value, (tuple, list, dict)):
        for each in list(value.values() if isinstance(value, dict) else value)[: 4 * _MOST_TENSORS]:
            yield from tensors(each, depth - 1)
