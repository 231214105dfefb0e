"""Sets a script's timers as written beside the same timers synchronized, and names what went wrong."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from torchmatrix.model.findings import Finding, Region
from torchmatrix.model.units import seconds
from torchmatrix.portable.messages import Region as TimerRegion
from torchmatrix.portable.messages import Transfers
from torchmatrix.stats.cliffs import curve, find_cliff

# A timer misleads when, in every pass, it is off by half and by more than a synchronization could cost.
_OFF_BY = 1.5
_OFF_BY_S = 100e-6
_FIRST_CALL_TIMES = 3
_FIRST_CALL_S = 0.005
_TINY_COPY_BYTES = 16 * 1024  # below this a copy's fixed cost dwarfs its transfer
_MANY_COPIES = 1000
_IN_A_LOOP = 3
SYNCHRONIZE = "Call torch.cuda.synchronize() before each reading of the clock, or time with CUDA events."


class Timed(NamedTuple):
    """One timer, in each pass of either kind."""

    name: str
    file: str  # empty for the script itself
    as_written: Sequence[TimerRegion]
    synchronized: Sequence[TimerRegion]

    @property
    def line(self) -> int:
        return int(self.synchronized[0]["start_line"])

    @property
    def gap_s(self) -> float:
        return median(_levels_s(self.synchronized)) - median(_levels_s(self.as_written))

    @property
    def is_short(self) -> bool:
        """Whether it stops before its own work is done."""
        return _exceeds(_levels_s(self.synchronized), _levels_s(self.as_written))

    @property
    def is_long(self) -> bool:
        """Whether it waits for work that is not its own."""
        return _exceeds(_levels_s(self.as_written), _levels_s(self.synchronized))

    @property
    def queue_fills_at(self) -> int | None:
        rise = find_cliff(_steps_s(self.as_written))
        if rise is None or find_cliff(_steps_s(self.synchronized)):
            return None
        early_s = [
            [median(steps[1 : rise.step]) for steps in _steps_s(p)] for p in (self.synchronized, self.as_written)
        ]
        return rise.step if _exceeds(*early_s) else None


def region(timed: Timed, has_queue: bool) -> Region:
    where = timed.synchronized[0]
    return Region(
        start_line=where["start_line"],
        end_line=where["end_line"],
        as_written_s=median(_levels_s(timed.as_written)),
        synchronized_s=median(_levels_s(timed.synchronized)),
        misleading=has_queue and (timed.is_short or timed.is_long or timed.queue_fills_at is not None),
        name=timed.name,
        source=where["source"],
        as_written_steps_s=tuple(curve(_steps_s(timed.as_written))),
        synchronized_steps_s=tuple(curve(_steps_s(timed.synchronized))),
    )


def queue_findings(timers: Sequence[Timed]) -> Iterator[Finding]:
    filling = {timed.name: step for timed in timers if (step := timed.queue_fills_at) is not None}
    short = [timed for timed in timers if timed.is_short and timed.name not in filling]
    owners = set()
    for timed in timers:
        if timed.name in filling:
            message = (
                f"The timer at {timed.name} seems to slow down from step {filling[timed.name] + 1}, "
                "where the launch queue fills. That is an artefact: "
                f"synchronized, a step takes {seconds(median(_levels_s(timed.synchronized)))}."
            )
            yield Finding(kind="queue-fills", line=timed.line, file=timed.file, message=message, fix=SYNCHRONIZE)
        elif timed.is_long:
            owner = min(short, key=lambda other: abs(other.gap_s + timed.gap_s), default=None)
            owners.add(owner and owner.name)
            whose = owner.name if owner else _untimed_lines(timed)
            message = f"The timer at {timed.name} is charged {seconds(-timed.gap_s)} that belongs to {whose}."
            yield Finding(kind="wrong-lines", line=timed.line, file=timed.file, message=message, fix=SYNCHRONIZE)
    for timed in (timed for timed in short if timed.name not in owners):
        message = f"The timer at {timed.name} stops before the device has finished, and misses {seconds(timed.gap_s)}."
        yield Finding(kind="unsynchronized", line=timed.line, file=timed.file, message=message, fix=SYNCHRONIZE)


def first_call_findings(timers: Sequence[Timed]) -> Iterator[Finding]:
    fix = "Run the timed code once before the clock starts, or report the first pass apart."
    for timed in timers:
        passes = [steps for steps in _steps_s(timed.synchronized) if len(steps) > 2]
        if passes and all(steps[0] > _FIRST_CALL_TIMES * median(steps[1:]) + _FIRST_CALL_S for steps in passes):
            steps_s = curve(passes)
            cost = f"{seconds(steps_s[0])}, against {seconds(median(steps_s[1:]))} later"
            message = f"The first pass through {timed.name} includes one-time costs: {cost}."
        elif all(one.get("starts_cuda") for one in timed.synchronized):
            message = f"The timer at {timed.name} includes starting CUDA."
        else:
            continue
        yield Finding(kind="first-call", line=timed.line, file=timed.file, message=message, fix=fix)


def transfer_findings(transfers: Sequence[Transfers]) -> Iterator[Finding]:
    for each in transfers:
        count, line, file = each["count"], each["line"], each["file"]
        if each["kind"] == "empty-cache" and count >= _IN_A_LOOP:
            message = (
                f"Line {line} calls empty_cache() {count} times. Each call waits for all queued work, "
                "and the memory must then be allocated again."
            )
            yield Finding(
                kind="empty-cache", message=message, fix="Remove it: torch reuses freed memory.", line=line, file=file
            )
        elif each["kind"] == "copy" and count >= _MANY_COPIES and each["size_bytes"] / count < _TINY_COPY_BYTES:
            message = (
                f"Line {line} makes {count} copies to the device of {each['size_bytes'] / count:.0f} bytes "
                f"each, which take {seconds(each['seconds'])} in all."
            )
            yield Finding(
                kind="tiny-copies", message=message, fix="Stack them on the host and copy once.", line=line, file=file
            )


def _untimed_lines(timed: Timed) -> str:
    previous = timed.synchronized[0]["previous_line"]
    if 0 < previous < timed.line - 1:
        return f"the untimed lines {previous + 1}-{timed.line - 1}"
    after = f" and after line {previous}" if previous > timed.line else ""
    return f"untimed work queued before line {timed.line}{after}"


def _steps_s(passes: Sequence[TimerRegion]) -> list[Sequence[float]]:
    return [one["steps_s"] for one in passes if len(one["steps_s"]) > 1 and not one.get("repeated")]


def _levels_s(passes: Sequence[TimerRegion]) -> list[float]:
    """Return each pass's level, without its first step, which has start-up in it and nothing queued before it."""
    return [median(one["steps_s"][1:] or one["steps_s"]) for one in passes]


def _exceeds(more_s: Sequence[float], less_s: Sequence[float]) -> bool:
    return min(more_s) > _OFF_BY * max(less_s) + _OFF_BY_S
