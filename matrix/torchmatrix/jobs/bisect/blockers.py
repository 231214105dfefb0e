"""Names the release of each error that another one hides, by getting past the earlier ones with `fix`'s edits."""

import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.jobs.fix.copy import PrivateCopy, folder_of
from torchmatrix.jobs.fix.failures import Mender
from torchmatrix.jobs.fix.trials import Outcome, Place, trials_of
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.model.findings import Step
from torchmatrix.questions.base import Lab, Pair


class Blocker(NamedTuple):
    step: Step
    failure: Outcome


class _Mended(NamedTuple):
    """What one release shows when each of its errors is mended in turn."""

    errors: dict[Place, Outcome]
    lines: frozenset[Place]  # that it got past


def hidden(plan: Plan, run: OpenRun, ends: Pair, known: Sequence[Place]) -> Iterator[Blocker]:
    """Yield the bad end's errors that are at none of the `known` places."""
    with tempfile.TemporaryDirectory(prefix="torchmatrix-") as scratch:
        copy = PrivateCopy(Path(scratch).resolve() / "copy", folder_of(plan.targets.files), list(plan.targets.files))

        @functools.cache
        def mended(at: int) -> _Mended:
            plan.environments.announce([own := plan.columns[at]])
            column = run.measurer.add(replace(own, id=f"{own.id} with edits of {ends.case.id}", copy=str(copy.root)))
            found = run.with_lab(ends._replace(column=column), functools.partial(_mend, ends, copy, column))
            return found or _Mended({}, frozenset())

        for place, failure in mended(len(plan.columns) - 1).errors.items():
            if place[0] and place not in known:
                yield Blocker(_searched(plan, ends, place, mended), failure)


def _mend(ends: Pair, copy: PrivateCopy, column: str, lab: Lab) -> _Mended:
    with trials_of(lab, ends, copy, column) as trials:
        mender = Mender(trials, set())
        kept, ending = mender.past_errors((), trials.run(()))
    # An error that nothing mends may be the doing of an edit, unless all of them are exact.
    real = {each.mends for each in kept} | ({ending.place} if all(each.is_exact for each in kept) else set())
    return _Mended({place: each for place, each in mender.met.items() if place in real}, ending.lines - {ending.place})


def _searched(plan: Plan, ends: Pair, place: Place, mended: Callable[[int], _Mended]) -> Step:
    """Halve the releases, the ready ones first. One that does not get to the line says nothing of it."""
    columns = plan.columns
    low, high, silent = 0, len(columns) - 1, set[int]()
    while inside := [at for at in range(low + 1, high) if at not in silent]:
        at = min(inside, key=lambda at: (not plan.environments.is_ready(columns[at]), abs(2 * at - low - high)))
        if place in mended(at).errors:
            high = at
        elif place in mended(at).lines:
            low = at
        else:
            silent.add(at)
    good, *between, bad = (each.id for each in columns[low : high + 1])
    return Step(case=ends.case.id, good=good, bad=bad, ratio=None, low=None, high=None, between=tuple(between))
