"""One process's part in one step: the leader writes its tensors down, and the follower measures against them."""

from __future__ import annotations

import collections
import copy
import math
import pathlib
import threading
import time
import zlib
from typing import Any, NamedTuple, Sequence

from torchmatrix.portable.compared import (
    HEARTBEAT,
    LED,
    Key,
    Measured,
    StepCompared,
    StepOrder,
    is_coarse,
    least_tolerance,
)
from torchmatrix.worker.column import exchange
from torchmatrix.worker.comparing import channels
from torchmatrix.worker.comparing.sketch import Sketch, disturbed, rounding_of, sketch
from torchmatrix.worker.comparing.tensors import is_own_memory, unseen

ALWAYS = "(always)"  # among a tensor's users: it is written whatever the sample
_SKETCH_ROUNDING = 1e-13  # two sketches of equal tensors differ by less
_FLOAT16, _FLOAT16_SMALLEST = 2**-10, 2**-14  # its rounding, and its smallest number with all digits
_NAP_S, _LONG_NAP_S, _HEARTBEAT_S = 0.01, 0.1, 1
_SO_FAR = "-so-far"
_now_s, _sleep = time.monotonic, time.sleep  # the program gets other clocks


class Met(NamedTuple):
    """The follower's tensor beside the leader's."""

    name: str
    own: Sketch
    theirs: Sketch
    rounding: float  # the finer of the two, so that a loss of precision counts
    small: Met | None = None  # the leader's small channels, where the two tensors differ

    @property
    def fits(self) -> bool:
        return (self.own.shape, self.own.dtype) == (self.theirs.shape, self.theirs.dtype)

    @property
    def odd(self) -> tuple[str, str, str] | None:
        """Return what differs besides the values, with the leader's and the follower's."""
        own, theirs = self.own, self.theirs
        if own.shape != theirs.shape:
            return "shape", str(list(theirs.shape)), str(list(own.shape))
        if own.dtype != theirs.dtype:
            return "dtype", theirs.dtype, own.dtype
        for word, before, after in (("nan", theirs.nans, own.nans), ("infinite", theirs.infinities, own.infinities)):
            if bool(before) != bool(after):
                return word, str(before), str(after)
        return None

    @property
    def error(self) -> float:
        error = 1.0 if self.odd else self.own.distance(self.theirs)
        return error if error > _SKETCH_ROUNDING or self.own.dtype == "float64" else 0.0

    @property
    def least(self) -> float:
        """Return the least tolerance. Numbers too small for float16's exponent lose further digits."""
        size = self.theirs.norm / math.sqrt(math.prod(self.theirs.shape) or 1)
        underflow = _FLOAT16_SMALLEST / size if size and self.rounding == _FLOAT16 else 0.0
        return least_tolerance(self.rounding) * max(1.0, underflow)


class Side:
    def __init__(self, folder: str, order: StepOrder, leads: bool, disturbs: bool, process: str = "") -> None:
        """A follower that `disturbs` moves what it takes over by a rounding error, to show what rounding does."""
        self.leads, self._disturbs, self._folder, self._order = leads, disturbs and not leads, folder, order
        own = f"-{zlib.crc32(process.encode())}" if process else ""
        self._file, self._batch = f"{order['file']}{own}", f"{order['step']}{own}"
        self._writer = exchange.Writer(folder, self._file, self._batch) if leads else None
        self._reader: exchange.Reader | None = None
        self._so_far: exchange.Reader | None = None
        self._count_seen = self._count_shown = 0
        self._sample = None if order["sample"] is None else set(order["sample"])
        self._stored: dict[Sketch, exchange.Stored] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._needed: dict[str, dict[Sketch, int]] = collections.defaultdict(dict)
        self._sample_bytes, self._beaten_s = 0, 0.0
        self.is_all_equal = True  # so far the follower has had the leader's value of every tensor
        self.measured: list[Measured] = []
        self.found = StepCompared(measured=self.measured, random=[], unmatched=[], losses=[], in_threads={})
        self.scope = ""  # of a call in another thread
        self._lock, self._closed = threading.RLock(), threading.Event()

    def within(self, scope: str, file: exchange.Writer | exchange.Reader, lock: Any) -> Side:
        """Return a side for one call in another thread, whose tensors have names, counts and a file of their own."""
        scoped = copy.copy(self)
        scoped.scope, scoped.measured, scoped._counts, scoped._stored = scope, [], collections.Counter(), {}
        scoped._lock, scoped._closed, scoped.is_all_equal = lock, threading.Event(), True
        if isinstance(file, exchange.Writer):
            scoped._writer, scoped._sample_bytes = file, file.size_bytes
        else:
            scoped._reader = file
        return scoped

    def publish(self) -> None:
        """Let the follower have the tensors of such a call."""
        assert self._writer
        with self._lock:
            self._writer.publish(self.scope, self.scope)

    def wait_for_leader(self) -> None:
        while not pathlib.Path(self._folder, LED).exists():
            _sleep(_NAP_S)

    def note_thread(self, called: str, scoped: Side | None) -> None:
        """Count a call in another thread, and keep what was measured if it could be compared."""
        with self._lock:
            if not self._closed.is_set():
                met, compared = self.found["in_threads"].get(called, (0, 0))
                self.found["in_threads"][called] = met + 1, compared + bool(scoped)
                for each in scoped.measured if scoped else ():
                    self.measured.append(each._replace(key=each.key._replace(item=f"{each.key.item} in a thread")))

    def count(self, name: str) -> int:
        """Return which occurrence of a name in the step this is."""
        self._counts[name] += 1
        return self._counts[name]

    def numbered(self, name: str) -> str:
        return f"{name}#{self.count(name)}"

    def meet(
        self,
        name: str,
        plain: Any,
        users: Sequence[str],
        rounding: float = 0.0,
        is_gradient: bool = False,
        channel_dim: int | None = None,
    ) -> Met | None:
        """Return the follower's tensor beside the leader's, if that has one of the name.

        `users` are the parts that compute with it. The leader writes its values if one of them is in the sample.
        """
        self.beat()
        with unseen():
            own, name = sketch(plain), self.scope + name
        rounding = max(rounding, rounding_of(plain)) if rounding_of(plain) else 0.0
        if is_gradient and rounding == _FLOAT16 and own.not_finite:
            self.found["overflows"] = True
        if self._writer:
            with self._lock, unseen():
                if not self._closed.is_set():
                    small = (
                        None if channel_dim is None or not is_coarse(rounding) else channels.small(plain, channel_dim)
                    )
                    self._writer.put(name, (own, rounding, small), self._sampled(own, plain, users) if users else None)
            return None
        if not (found := self._reader_of(name).data(name)):
            return None
        theirs, their_rounding, small = found
        met = Met(name, own, theirs, min(rounding, their_rounding))
        if small and met.error and not met.odd:
            with unseen():
                return met._replace(small=met._replace(own=small.sketch_in(plain), theirs=small.sketch))
        return met

    def values(self, met: Met, tensor: Any, is_exact: bool = False) -> tuple[Any, bool]:
        """Return the values that the follower is to go on with in place of a tensor's, or None for its own.

        The second part says whether they are the leader's. They are not where the sample has left them out.
        """
        disturbs = self._disturbs and bool(met.rounding) and not is_exact
        with self._lock, unseen():
            is_needed = (met.error or disturbs) and met.fits and is_own_memory(tensor) and not self._closed.is_set()
            theirs = self._reader_of(met.name).tensor(met.name) if is_needed else None
            if theirs is not None and disturbs:
                theirs = disturbed(theirs.to(tensor.device, copy=True), met.rounding)
        is_equal = theirs is not None or not met.error
        self.is_all_equal &= is_equal
        return theirs, is_equal

    def record(self, key: Key, met: Met, part: str, on_equal_inputs: bool, **more: Any) -> Measured:
        odd = dict(zip(("odd", "before", "after"), met.odd or ()))
        fields = {"least": met.least, "norm": met.theirs.norm, "size": math.prod(met.own.shape), **odd, **more}
        if met.small and on_equal_inputs:
            fields["of_small_channels"] = met.small.error, met.small.least
        self.measured.append(measured := Measured(key, part, met.error, on_equal_inputs=on_equal_inputs, **fields))
        return measured

    def tell(self, name: str, data: Any, tensor: Any = None) -> tuple[Any, Any]:
        """Return the leader's plain data and tensor under a name, whatever the sample."""
        with self._lock, unseen():
            if self._writer:
                has_room = tensor is not None and not self._closed.is_set() and self._has_room(tensor)
                self._writer.put(name, data, tensor if has_room else None)
                return data, tensor
            reader = self._reader_of(name)
            return reader.data(name), reader.tensor(name)

    def close(self) -> StepCompared:
        with self._lock:
            self._closed.set()
            if self._writer:
                self._writer.close()
                self.found["needs_bytes"] = {part: sum(sizes.values()) for part, sizes in self._needed.items()}
                self.found["written_bytes"] = self._writer.size_bytes
        return self.found

    def show_so_far(self) -> None:
        """Let the follower have a step that is held up. A launcher's lasts until all that it has started have ended."""
        with self._lock:
            if self._writer and not self._closed.is_set():
                before, self._count_seen = self._count_seen, self._writer.count
                if before == self._count_seen != self._count_shown:
                    self._writer.publish(self._batch + _SO_FAR, keeps=True)
                    self._count_shown = before

    def _reader_of(self, name: str) -> exchange.Reader:
        """Wait for the leader, since the two start up side by side."""
        while self._reader is None:
            if self._so_far and self._so_far.has(name):
                return self._so_far
            if exchange.is_written(self._folder, self._batch):
                self._reader = exchange.Reader(self._folder, self._file, self._batch)
                break
            _sleep(_NAP_S if self._so_far is None else _LONG_NAP_S)
            if exchange.is_written(self._folder, self._batch + _SO_FAR):
                self._so_far = exchange.Reader(self._folder, self._file, self._batch + _SO_FAR)
        return self._reader

    def _sampled(self, own: Sketch, plain: Any, users: Sequence[str]) -> Any:
        """Return where the values are in the file, if they belong there. Equal tensors are written once."""
        assert self._writer
        size = plain.numel() * plain.element_size()
        for part in set(users) - {ALWAYS}:
            self._needed[part][own] = size
        if own not in self._stored:
            is_wanted = self._sample is None or not self._sample.isdisjoint(users)
            is_wanted &= self._sample_bytes + size <= self._order["limit_bytes"]
            if not ((is_wanted or ALWAYS in users) and self._has_room(plain)):
                self.found["is_partial"] = True
                return None
            self._stored[own], self._sample_bytes = self._writer.store(plain), self._sample_bytes + size
        return self._stored[own]

    def _has_room(self, tensor: Any) -> bool:
        assert self._writer
        return bool(self._writer.size_bytes + tensor.numel() * tensor.element_size() <= self._order["most_bytes"])

    def beat(self) -> None:
        """Show the controller that the step is getting on."""
        if _now_s() - self._beaten_s > _HEARTBEAT_S:
            self._beaten_s = _now_s()
            pathlib.Path(self._folder, HEARTBEAT).touch()
