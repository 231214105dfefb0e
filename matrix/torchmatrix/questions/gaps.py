"""The one rule for patches and counters that a process had to do without: the answer is `unchecked`."""

from torchmatrix.model import units
from torchmatrix.model.records import Gap
from torchmatrix.portable.names import BYPASSED, MISSING, UNSEEN
from torchmatrix.questions.base import Found, Pair

_CAUSES = {
    MISSING: "In {columns}, torchmatrix cannot find {names}, which this answer needs.",
    BYPASSED: "In {columns}, the program replaces {names}, which this answer needs.",
    UNSEEN: "In {columns}, torchmatrix cannot see {names}.",
}


def allowing_for_gaps(question: str, pair: Pair, found: Found) -> Found:
    """Return the answer as far as its gaps allow. A change for the worse stands only if none can have faked it."""
    gaps = pair.gaps(question)
    may_mislead = question != "failure" and any(gap.why != UNSEEN for gap in gaps)  # a crash shows without a patch
    if not gaps or (found.is_worse and not may_mislead):
        return found
    causes = " ".join(_worded(alike) for why in _CAUSES if (alike := [gap for gap in gaps if gap.why == why]))
    if may_mislead:
        return Found("unchecked", causes)
    return found._replace(status="unchecked", summary=f"{causes} Apart from that: {found.summary}", blocks=None)


def _worded(gaps: list[Gap]) -> str:
    columns, names = dict.fromkeys(gap.column for gap in gaps), dict.fromkeys(gap.name for gap in gaps)
    return _CAUSES[gaps[0].why].format(columns=units.listed([*columns]), names=units.listed([*names]))
