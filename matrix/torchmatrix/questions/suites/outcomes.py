"""Does a test still pass? One that fails is run again, to tell a change from chance."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from torchmatrix.model.answers import Evidence, NewWarning
from torchmatrix.model.groups import Group, GroupKind
from torchmatrix.model.records import Ended
from torchmatrix.questions.base import Finding, Pair
from torchmatrix.questions.failure import gist, is_reworded
from torchmatrix.questions.suites.facts import Again, Tested, Tried

# Whatever a test's odds, chance makes it pass 6 times in one column and fail 6 times in the other once in 4,096.
_RUNS = 6
_RUNS_IF_ALIKE = 2  # of one that fails in both columns, which no further run can make a change
_MOST_RUNS = 12  # of one that fails now and then, and so far in one column only
_LEADERS, _RUNS_OF_FOLLOWERS = 2, 2  # of the tests that fail alike, so many run on for all of them
_RUNS_IN_ORDER = 4
_LONG_S, _RUNS_IF_LONG = 30, 2
_UNLIKELY = 0.002  # that chance puts all failures in one column; 6 of 6 and 8 of 12 are below it

Runs = tuple[list[str], list[str]]


def gather(pairs: Sequence[Pair], again: Again) -> Iterator[tuple[Pair, Tried]]:
    known = _known_warnings(pairs[0])
    failing = [pair for pair in pairs if pair.failures]
    yield from ((pair, Tried(warnings=_new_warnings(pair, known))) for pair in pairs if not pair.failures)
    runs = {pair.case.id: _first(pair) for pair in failing}
    numbers = itertools.count(1)  # each column draws others, so that its runs are independent of the other's

    def add_a_run(batch: Sequence[Pair], among: Sequence[Pair], to: dict[str, Runs]) -> None:
        for at, side in enumerate(batch[0].sides):
            outcomes = again([pair.case for pair in among], side, next(numbers), is_narrow=among is batch)
            for pair in batch:
                to[pair.case.id][at].append(_error(outcomes[pair.case.id].ended))

    while batch := [pair for pair in _without_followers(failing, runs) if _needs_more(pair, *runs[pair.case.id])]:
        add_a_run(batch, batch, runs)
    # What repeats by itself, and is unlike the first run, was either rare or is caused by the tests before it.
    in_order = {pair.case.id: _first(pair) for pair in failing if _is_otherwise_alone(*runs[pair.case.id])}
    while batch := [pair for pair in failing if _is_steady_so_far(in_order.get(pair.case.id))]:
        add_a_run(batch, _up_to(batch, pairs), in_order)
    for pair in failing:
        needs_others = pair.case.id in in_order and all(len(set(each)) == 1 for each in in_order[pair.case.id])
        before, after = in_order[pair.case.id] if needs_others else runs[pair.case.id]
        yield pair, Tried(tuple(before), tuple(after), needs_others, _new_warnings(pair, known))


def _first(pair: Pair) -> Runs:
    return [_error(pair.failure(pair.base))], [_error(pair.failure(pair.column))]


def _error(ended: Ended | None) -> str:
    if ended is None or ended.status == "skipped":
        return ""
    return f"{ended.error_type if ended.status == 'failed' else ended.status} {ended.file}:{ended.line}"


def _without_followers(pairs: Sequence[Pair], runs: dict[str, Runs]) -> Iterator[Pair]:
    """Yield the pairs but those that need no more runs, since quicker tests fail in the same way in all of theirs."""
    alike: dict[tuple[str, str], list[Pair]] = {}
    for pair in sorted(pairs, key=lambda pair: sum(pair.check(side).seconds or 0 for side in pair.sides)):
        before, after = runs[pair.case.id]
        alike.setdefault((before[0], after[0]), []).append(pair)
    for own in alike.values():
        are_steady = all(len(set(side)) == 1 for pair in own for side in runs[pair.case.id])
        yield from own[:_LEADERS] if are_steady and len(runs[own[-1].case.id][0]) >= _RUNS_OF_FOLLOWERS else own


def _needs_more(pair: Pair, before: list[str], after: list[str]) -> bool:
    if any((pair.check(side).seconds or 0) > _LONG_S or _timed_out(pair, side) for side in pair.sides):
        return len(before) < _RUNS_IF_LONG and before != after
    if len({*before, *after}) == 1:
        return len(before) < _RUNS_IF_ALIKE
    if set(before) == set(after):
        return False
    is_open = _kind(before, after) == "chance" and any(after[1:]) and not any(before)
    return len(before) < (_MOST_RUNS if is_open else _RUNS)


def _timed_out(pair: Pair, column: str) -> bool:
    return bool((ended := pair.failure(column)) and ended.status == "timeout")


def _is_otherwise_alone(before: list[str], after: list[str]) -> bool:
    repeats = len(set(before[1:])) == len(set(after[1:])) == 1
    return repeats and bool(before[0]) != bool(after[0]) and _kind(before, after) == "chance"


def _is_steady_so_far(runs: Runs | None) -> bool:
    return runs is not None and len(runs[0]) < _RUNS_IN_ORDER and all(len(set(each)) == 1 for each in runs)


def _up_to(batch: Sequence[Pair], pairs: Sequence[Pair]) -> list[Pair]:
    """Return the tests up to the last of a batch."""
    wanted = {pair.case.id for pair in batch}
    return list(pairs[: 1 + max(at for at, pair in enumerate(pairs) if pair.case.id in wanted)])


def _kind(before: Sequence[str], after: Sequence[str]) -> GroupKind:
    if all(before) and all(after):
        return "fails in both"
    return "fails" if _is_its_own(after, before) else "passes" if _is_its_own(before, after) else "chance"


def _is_its_own(runs: Sequence[str], others: Sequence[str]) -> bool:
    """Return whether a column fails in a way that the other never does, too often for chance. This is Fisher's test."""
    count = sum(bool(each) and each not in others for each in runs)
    is_unlikely = math.comb(len(runs), count) / math.comb(2 * len(runs), count) < _UNLIKELY
    return bool(runs[0]) and not all(others) and (count == len(runs) or is_unlikely)


def _known_warnings(pair: Pair) -> list[Sequence[Any]]:
    """Return the baseline's warnings in all tests. Some are given once a process, in whichever test comes first."""
    checks = (check for (_, column), check in pair.log.checks.items() if column == pair.base)
    return list({tuple(each[:4]): each for check in checks for each in check.watched.get("failure", ())}.values())


def _new_warnings(pair: Pair, known: Sequence[Sequence[Any]]) -> tuple[NewWarning, ...]:
    if pair.log.ending(pair.case.id, pair.base):  # it may not have come so far
        return ()
    found: dict[tuple[str, str, int], NewWarning] = {}
    for category, message, file, line in pair.check(pair.column).watched.get("failure", ()):
        here = [each for each in known if (each[0], each[2], each[3]) == (category, file, line)]
        if not any(gist(message) == gist(each[1]) for each in known) and not is_reworded(message, here):
            warning = NewWarning(
                **pair.names(), category=category, message=message, file=file or None, line=line or None
            )
            found.setdefault((gist(message), file, line), warning)
    return tuple(found.values())


def find(pair: Pair, gathered: Any) -> Finding[Tested]:
    tried = msgspec.convert(gathered, Tried)
    before, after = (pair.log.ending(pair.case.id, side) for side in pair.sides)
    kind: GroupKind | None = _kind(tried.before, tried.after) if pair.failures else None
    if (before or after) and (kind is None or (kind == "passes" and after)):
        kind = "not run"
    facts = Tested(kind, before, after, tried)
    # A test that the baseline was seen to fail too, or that does not run, is no reason to hold an upgrade back.
    is_harmless = kind == "not run" or (kind == "chance" and set(tried.after) <= {"", *tried.before})
    return Finding(
        "same" if kind is None else "changed" if kind in ("fails", "passes") else "unchecked",
        facts,
        is_worse=kind == "fails",
        trips=("warning",) * bool(tried.warnings),
        blocks=() if is_harmless else None,
        adds={"new_warnings": tried.warnings, "groups": list(_groups(pair, facts))},
        evidence=Evidence(processes=len(tried.after) or 1),
    )


def _groups(pair: Pair, facts: Tested) -> Iterator[Group]:
    """Yield a group of one for each finding. What neither column runs is none."""
    ours: dict[str, Any] = {"question": "failure", "base": pair.base, "column": pair.column, "cases": (pair.case.id,)}
    if facts.kind == "not run":
        for skip in [facts.after] if facts.after and not facts.before else []:
            yield Group(kind="not run", cause=skip.message, message=skip.message, **ours)
    elif facts.kind:
        ended = pair.failures[0 if facts.kind == "passes" else -1]
        where: dict[str, Any] = {"file": ended.file or None, "line": ended.line or None, "message": ended.message}
        yield Group(kind=facts.kind, cause=ended.error_type, is_worse=facts.kind == "fails", **where, **ours)
    for each in facts.tried.warnings:
        cause = f"{each.category}: {gist(each.message)}"
        yield Group(kind="warning", cause=cause, file=each.file, line=each.line, message=each.message, **ours)
