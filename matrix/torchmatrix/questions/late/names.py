"""Finds the names and keywords, on lines that were not run, which the baseline has and the column lacks."""

from collections.abc import Iterator
from typing import Any

from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.late.observed import Covered, Late, Removed, first_covered


def covered(pair: Pair, late: Late, column: str) -> Covered | None:
    """Return what all of a column's processes ran between them."""
    passes = [side for each in (late.short, late.resumed) if each for side in each.sides]
    own = [side.covered for side in passes if side.checked.column == column]
    known = [each for each in (first_covered(pair, column), *own) if each and (each.run or each.not_run)]
    run = {place for each in known for place in each.run}
    not_run = {place for each in known for place in each.not_run} - run
    uses = dict.fromkeys(use for each in known for use in each.uses if (use.file, use.statement) in not_run)
    return Covered(tuple(sorted(run)), tuple(sorted(not_run)), tuple(uses)) if known else None


def removed(lab: Lab, pair: Pair, late: Late) -> Iterator[Removed]:
    before, after = (covered(pair, late, side) or Covered() for side in pair.sides)
    # What only the baseline runs is behind some test of the release, unless the column has failed on the way.
    has_failed = pair.failures or (late.short and late.short.sides[1].ended)
    avoided = set() if has_failed else set(before.run)
    uses = [each for each in after.uses if (each.file, each.statement) not in avoided]
    now = _described(lab, pair.column, {each.name for each in uses})
    lacking = [Removed(each, word) for each in uses for word in _lacking(now.get(each.name, {}), each.keywords)]
    old = _described(lab, pair.base, {each.use.name for each in lacking})
    for each in lacking:
        had = old.get(each.use.name, {})
        if had.get("exists") and (not each.keyword or each.keyword in had.get("keywords", ())):
            yield each


def _described(lab: Lab, column: str, names: set[str]) -> dict[str, Any]:
    return dict(lab.ask(column, {"do": "resolve", "names": sorted(names)}).get("names", {})) if names else {}


def _lacking(found: dict[str, Any], keywords: tuple[str, ...]) -> list[str]:
    """Return the keywords that a function does not take, or one empty word where the name itself is gone."""
    if found.get("exists") is False:
        return [""]
    return [] if found.get("takes_any", True) else [each for each in keywords if each not in found["keywords"]]
