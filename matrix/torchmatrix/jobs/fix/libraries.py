"""Finds the oldest version of a library with which the new release gets past an error inside it."""

import functools

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchmatrix.errors import TorchmatrixError
from torchmatrix.jobs.fix.copy import PrivateCopy
from torchmatrix.jobs.fix.trials import Outcome, trials_of
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.model.fix import Library
from torchmatrix.questions.base import Lab, Pair

_MOST_TRIED = 10  # each needs an environment of its own


def library_of(plan: Plan, run: OpenRun, pair: Pair, copy: PrivateCopy, failed: Outcome) -> Library:
    named = run.with_lab(
        pair, lambda lab: lab.ask(pair.column, {"do": "locate", "group": "owners", "names": [failed.library]})
    )
    name = canonicalize_name((named or {}).get("names", {}).get(failed.library) or failed.library)
    installed, column = pair.log.columns[pair.column].packages.get(name, ""), plan.columns[1]
    try:
        offered = plan.environments.versions(name) if column.recipe and installed else []
        later = [each for each in offered if Version(each) > Version(installed)]
    except (TorchmatrixError, InvalidVersion) as error:
        plan.progress.tell(f"No other version of {name} was tried: {error}")
        later = []
    tried: dict[str, bool | None] = {}

    def works(version: str) -> bool | None:
        """Return None for a version that cannot be installed."""
        plan.progress.tell(f"  Trying {name} {version}.")
        own = pair._replace(column=run.measurer.add(plan.environments.pinned(column, name, version)))
        outcome = run.with_lab(own, functools.partial(_outcome, pair, copy, own.column))
        tried[version] = outcome and (
            not outcome.error or (outcome.place != failed.place and len(outcome.lines) > len(failed.lines))
        )
        return tried[version]

    works_from = ""
    while later and len(tried) < _MOST_TRIED:
        at = (len(later) - 1) // 2 if works_from else len(later) - 1
        if (result := works(later[at])) is None:
            del later[at]
        elif result:
            works_from, later = later[at], later[:at]
        else:
            later = later[at + 1 :]
    failing = tuple(version for version, result in tried.items() if result is False)
    return Library(name=name, installed=installed, works_from=works_from, is_oldest=not later, fails_in=failing)


def _outcome(pair: Pair, copy: PrivateCopy, column: str, lab: Lab) -> Outcome:
    with trials_of(lab, pair, copy) as trials:
        return trials.run_in(column)
