"""Follows every tensor's memory from the operator that makes it, and finds what is alive at the peak and what stays."""

from __future__ import annotations

import contextlib
import linecache
import re
from collections import Counter
from time import perf_counter
from typing import Any, Iterable

from torchmatrix.portable.messages import Task
from torchmatrix.worker.column import memory
from torchmatrix.worker.explaining.calls import Calls
from torchmatrix.worker.explaining.modules import Named
from torchmatrix.worker.explaining.places import LATER, OPTIMIZER, Place, Places, short_name, unpacked
from torchmatrix.worker.process import dynamo

PARAMETERS, GRADIENTS, STATE = "parameters", "gradients", "optimizer state"
SAVED, TEMPORARY, NO_TENSOR = "saved for backward", "temporaries", "held by no tensor"
REFUSED = "asked for and refused"
_REFUSED = re.compile(r"[Tt]ried to allocate (?:more than )?([\d.]+) ?([bKMGT])")
_NOTABLE_BYTES = 16 << 10  # less than this, in one operator, is our own bookkeeping
_POINTS = 100
_QUICK_S = 2e-4  # an operator that was this quick touches little memory, and reading the host's would take longer


class Block:
    """One storage, or what one operator has left allocated besides its results."""

    __slots__ = ("kind", "place", "size", "weak")

    def __init__(self, size: int, place: Place, kind: str, weak: Any = None) -> None:
        self.size, self.place, self.kind, self.weak = size, place, kind, weak


class Holdings(Calls):
    """With the option `on_device`, the device's memory is followed, and otherwise the host's."""

    def __init__(self, options: Any, task: Task) -> None:
        super().__init__(options, task)
        from torch.multiprocessing.reductions import StorageWeakRef
        from torch.utils._python_dispatch import TorchDispatchMode

        self._on_device, self._weak = options["on_device"], StorageWeakRef
        self._is_freed = self._torch.UntypedStorage._expired
        self._detach = self._torch.ops.aten.detach.default
        self._live: dict[int, Block] = {}
        self._loose: list[Block] = []
        self._unplaced: list[Block] = []
        self._peak: list[Block] = []
        self._peak_bytes = self._loose_bytes = self._turn = 0
        self._quick: set[Any] = set()
        self._alive: list[list[Block]] = []  # at the end of each turn
        self._curve: list[int] = []
        self._last_curve: list[int] = []
        operate = self._operate

        @dynamo.never_compiled
        def dispatch(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return dynamo.untraced(operate, function, args, kwargs or {})

        self._dispatching = type("Following", (TorchDispatchMode,), {"__torch_dispatch__": dispatch})()

    def start(self) -> None:
        if not self._turn:
            self._dispatching.__enter__()
            self._torch.autograd.graph.saved_tensors_hooks(self._save, lambda tensor: tensor).__enter__()
        self._turn, self._curve = self._turn + 1, []
        super().start()

    def cut(self, calls: int) -> Any:
        found = super().cut(calls)
        self._mark_parameters()
        for block in self._live.values():
            block.kind = STATE if block.place.module == OPTIMIZER and not block.weak.expired() else block.kind
        self._last_curve = max(
            self._curve, self._last_curve, key=lambda curve: (len(curve) > 2, max(curve, default=0) // 2**20)
        )
        self._alive.append([each for each in self._live.values() if not each.weak.expired()] + self._loose)
        return found

    def finish(self, turns: list[Any]) -> Any:
        """What `stays` is the growth for each turn, after the first third and without a last that may be no step."""
        first, last = len(turns) // 3, max(0, len(turns) - 2)
        gone = [Block(-each.size, each.place, each.kind) for each in self._alive[first]]
        curve = self._last_curve
        starts = [len(curve) * at // _POINTS for at in range(_POINTS + 1)] if curve else []
        return {
            "peak": self._summed(self._peak, 1),
            "stays": self._summed([*self._alive[last], *gone], max(1, last - first)),
            "curve": [max(curve[start : max(end, start + 1)]) for start, end in zip(starts, starts[1:])],
            "recorded": super().finish(turns)["recorded"],
        }

    def _operate(self, function: Any, arguments: Any, options: Any) -> Any:
        if function is self._detach and not self._torch.is_tensor(arguments[0]):
            # 1.13 hands a mode the factor that `x * 3` has saved as a number, and wants a tensor back.
            return self._torch.tensor(arguments[0], dtype=self._torch.float64 if type(arguments[0]) is float else None)
        is_read = self._on_device or function not in self._quick
        if is_read:
            memory.reset_peaks(on_host=not self._on_device)
        before, began = self._in_use()[0] if is_read else 0, perf_counter()
        try:
            result = function(*arguments, **options)
        except RuntimeError as error:
            self._note_refusal(str(error))
            raise
        (self._quick.add if perf_counter() - began < _QUICK_S else self._quick.discard)(function)
        after, passing = self._in_use() if is_read else (0, 0)
        self._drop_freed()
        given = {each[0] for each in map(self._storage, unpacked([*arguments, *options.values()])) if each}
        made = dict(
            each
            for each in map(self._storage, unpacked([result]))
            if each and each[0] not in given and each[0] not in self._live
        )
        for key, storage in made.items():
            self._live[key] = self._block(storage.nbytes(), TEMPORARY, self._weak(storage))
        if (
            abs(loose := after - before - sum(self._live[key].size for key in made)) > _NOTABLE_BYTES
            and is_read
            and not self._on_device
        ):
            self._loose.append(self._block(loose, NO_TENSOR))
            self._loose_bytes += loose
        self._note_total(passing, TEMPORARY)
        return result

    def _note_refusal(self, error: str) -> None:
        """Count the request that an allocator has refused, as if it had been met."""
        if asked := _REFUSED.search(error):
            self._drop_freed()
            self._mark_parameters()
            self._note_total(int(float(asked[1]) * 1024 ** "bKMGT".index(asked[2])), REFUSED)

    def _drop_freed(self) -> None:
        for key in [key for key, each in self._live.items() if self._is_freed(each.weak.cdata)]:
            del self._live[key]

    def _note_total(self, passing: int, kind: str) -> None:
        self._curve.append(total := sum(each.size for each in self._live.values()) + self._loose_bytes + passing)
        if total > self._peak_bytes:
            self._peak_bytes, self._peak = total, [*self._live.values(), *self._loose, self._block(passing, kind)]

    def _in_use(self) -> tuple[int, int]:
        """Return what is in use, and how much more was since the peaks were reset."""
        if self._on_device:
            now, peak, _ = memory.on_device()
            return now, peak - now
        host = memory.host()
        return host.in_use, max(0, host.peak - host.own - host.files)

    def _block(self, size: int, kind: str, weak: Any = None) -> Block:
        block = Block(size, self.stack[-1], kind, weak)
        self._unplaced += [block] if block.place.module == LATER else []
        return block

    def _storage(self, tensor: Any) -> Any:
        if isinstance(tensor, self._torch.Tensor):
            with contextlib.suppress(Exception), self._torch._C.DisableTorchFunction():  # it may have none
                storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor.storage().untyped()
                return (storage._cdata, storage) if (tensor.device.type != "cpu") == self._on_device else None
        return None

    def _mark(self, tensor: Any, kind: str, module: Named | None = None) -> None:
        block = self._live.get((self._storage(tensor) or (0,))[0])
        if block and (block.kind == TEMPORARY or kind == PARAMETERS):
            block.kind, block.place = kind, block.place._replace(module=module) if module else block.place

    def _save(self, tensor: Any) -> Any:
        self._mark(tensor, SAVED)
        with self._torch._C.DisableTorchFunction():
            return tensor.detach()

    def _mark_parameters(self) -> None:
        with self._torch._C.DisableTorchFunction():
            for module in self._names.known():
                for parameter in module.parameters(recurse=False):
                    self._mark(parameter, PARAMETERS, self._names.of(module))
                    self._mark(parameter.grad, GRADIENTS, self._names.of(module))

    def _backward(self, *arguments: Any, **options: Any) -> None:
        super()._backward(*arguments, **options)
        self._mark_parameters()

    def _settle(self, place: Place) -> None:
        while self._unplaced:
            self._unplaced.pop().place = place
        super()._settle(place)

    def _summed(self, blocks: Iterable[Block], divisor: int) -> dict[str, dict[str, Any]]:
        """Return the bytes by module, line, kind and call, each with a remark."""
        tables: dict[str, Counter[Any]] = {name: Counter() for name in ("modules", "lines", "kinds", "calls")}
        for block in blocks:
            for table, key in zip(tables.values(), (*block.place[:2], block.kind, block.place.call)):
                table[key] += block.size
        names = self.module_names(tables["modules"])
        lines = {at: size for at, size in tables["lines"].items() if isinstance(at, tuple)}
        return {
            "modules": {
                names.get(key, key): [size // divisor, getattr(key, "type", "")]
                for key, size in tables["modules"].items()
            },
            "lines": {
                f"{short_name(at[0], self._script)}:{at[1]}": [size // divisor, linecache.getline(*at).strip()]
                for at, size in lines.items()
            },
            **{
                name: {key: [size // divisor, ""] for key, size in tables[name].items() if key}
                for name in ("kinds", "calls")
            },
        }


class Growing(Places):
    """Charges each place the rise of the process's peak. That needs no mode, and sees what no tensor holds."""

    _highest = 0

    def reading(self) -> float:
        host = memory.host()
        self._highest = max(self._highest, host.peak - host.files)
        return self._highest
