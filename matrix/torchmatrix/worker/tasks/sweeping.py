"""Times one small statement after another in the same process, for a sweep."""

from __future__ import annotations

import gc
import warnings
from typing import Any, Callable, NoReturn

from torchmatrix.portable.messages import Loaded, LoadTurn, Reply, Task, Timed
from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.callables.fingerprint import Fingerprint, leaves
from torchmatrix.worker.column import device
from torchmatrix.worker.loaders.statement import set_up_statement
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.tasks.checking import streams
from torchmatrix.worker.tasks.timing import burst

# Once glibc has freed a block this large, it keeps smaller ones for reuse, as in any program that has run a while.
# Before that, page faults make a call several times slower or not, by the luck of the heap's layout.
_SETTLING_BYTES = 31 << 20
_MOST_CHECKED = 1 << 17  # elements of an output
_CHECKED_LEAVES = 4


def perform(link: Link, task: Task) -> NoReturn:
    chosen = device.prepare(task)
    warnings.simplefilter("ignore")
    gc.disable()
    bytes(_SETTLING_BYTES)
    statement = _Statement(_Bench(chosen))
    reply: Reply = {"is_sequence": False}
    while True:
        turn = link.hand_over(reply)
        if "code" in turn:
            statement = _Statement(_Bench(chosen))
            gc.collect(0)  # the last one's tensors, without a look at all that torch has imported
            reply = statement.load(turn)
        else:
            reply = statement.time(turn["burst_s"])


class _Bench(Bench):
    """Tells whether random numbers were drawn. A module's first weights do not count: `init` replaces them."""

    def __init__(self, chosen: Any) -> None:
        super().__init__(chosen)
        self._streams = streams(self)

    def init(self, module: Any) -> Any:
        self._streams = streams(self)
        return super().init(module)

    def drew(self) -> bool:
        return streams(self) != self._streams


class _Statement:
    def __init__(self, bench: _Bench) -> None:
        self._bench, self._call_s = bench, 0.0
        self._call: Callable[[], Any] = tuple

    def load(self, turn: LoadTurn) -> Loaded:
        try:
            self._call = set_up_statement(self._bench, *turn["code"])
            output = self._call()
        except Exception as error:
            self._bench.synchronize()  # raises where the error has left the device unusable, which ends the process
            return {"raised": f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]}
        self._bench.synchronize()
        return _summary(output) if turn["check"] and not self._bench.drew() else {}

    def time(self, burst_s: float) -> Timed:
        """Time a burst. Each column sizes its own, so that all spread the cost of cold caches over the same time."""
        if not self._call_s:
            self._call_s, _ = burst(self._bench, self._call, 1)
            if self._call_s > 4 * burst_s:
                return {"seconds": self._call_s}
        if self._call_s < 2 * burst_s:  # another process has just had the caches
            self._call_s = min(self._call_s, burst(self._bench, self._call, 1 + int(burst_s / self._call_s / 8))[0])
        seconds, _ = burst(self._bench, self._call, max(1, round(burst_s / self._call_s)))
        self._call_s = max(min(self._call_s, seconds), 1e-9)
        return {"seconds": seconds}


def _summary(output: Any) -> Loaded:
    """Summarize the start of an output, since all of a large one would take longer than its timing."""
    found = Fingerprint()
    try:
        for _, (path, leaf) in zip(range(_CHECKED_LEAVES), leaves(output)):
            is_large = hasattr(leaf, "numel") and leaf.numel() > _MOST_CHECKED and "sparse" not in str(leaf.layout)
            found.add((tuple(leaf.shape), leaf.detach().flatten()[:_MOST_CHECKED]) if is_large else leaf, path)
    except Exception:
        return {}
    return {"leaves": found.stored()}
