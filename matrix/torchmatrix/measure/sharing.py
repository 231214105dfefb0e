"""Keeps track of which cases may have anything in common with others."""

from msgspec.structs import replace

from torchmatrix.measure.log import OpenLog
from torchmatrix.measure.modes.registry import mode_of
from torchmatrix.measure.workers.generation import Sharing
from torchmatrix.model.cases import Case
from torchmatrix.model.run_log import RunLog


def sharing_for(case: Case, log: RunLog, with_others: bool = True) -> Sharing:
    """Return the most that a case may share. A process is shared only `with_others`."""
    timing = log.timings.get(case.id)
    if timing and timing.keeps_apart:
        return Sharing.NOTHING
    most = mode_of(case, log.timings).sharing
    return Sharing.SET_UP if case.own_process or (most is Sharing.PROCESS and not with_others) else most


def keep_apart(case: Case, log: OpenLog) -> None:
    """Record that a case shares nothing from now on."""
    log.record(replace(log.timings[case.id], keeps_apart=True))
