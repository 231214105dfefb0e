"""Do the modules that a test calls compute the same? A difference counts only on equal inputs, and if it repeats."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.analysis.outputs import first_change
from torchmatrix.model.answers import Divergence, Evidence
from torchmatrix.model.groups import Group
from torchmatrix.model.suites import Calls, ModuleCall
from torchmatrix.portable.tests import DISTURBED, NESTED
from torchmatrix.questions.base import Finding, Pair, Unchecked
from torchmatrix.questions.result.callables import divergence
from torchmatrix.questions.suites.facts import Again, Changed, Compared, Doubt

_TRIPS = ("different", "changed")
_BEYOND_NOISE = 10  # times what one rounding of each layer's inputs does to the baseline


def calls_modules(pair: Pair) -> bool:
    return any(pair.check(side).watched.get("result") for side in pair.sides)


def gather(pairs: Sequence[Pair], again: Again) -> Iterator[tuple[Pair, Compared]]:
    suspects = []
    for pair in pairs:
        found = _compared(*(msgspec.convert(pair.check(side).watched["result"], Calls) for side in pair.sides))
        if found.changed and not _ended(pair):
            suspects.append((pair, found))
        else:
            yield pair, found
    if not suspects:
        return
    (base, column), cases = pairs[0].sides, [pair.case for pair, _ in suspects]
    looks = [(base, NESTED), (column, NESTED), (base, NESTED), (column, NESTED), (base, DISTURBED)]
    runs = [again(cases, side, 0, modules) for side, modules in looks]
    for pair, found in suspects:
        yield pair, _confirmed(found, *(each[pair.case.id].calls for each in runs))


def _compared(before: Calls, after: Calls) -> Compared:
    """The first change is that of the innermost module, whose call ends first."""
    earlier, agree, is_exact = {each.key: each for each in before.kept}, 0, True
    changes: list[Changed] = []
    doubts: list[tuple[Doubt, str]] = []
    for new in after.kept:
        if (old := earlier.pop(new.key, None)) is None:
            doubts.append(("other calls", new.kind))
        elif (change := first_change(old.leaves, new.leaves)) is None:
            agree += 1
            is_exact &= [each.digest for each in old.leaves] == [each.digest for each in new.leaves]
        elif old.given != new.given or old.drew or new.drew:
            doubts.append(("other inputs" if old.given != new.given else "draws", new.kind))
        else:
            changes.append(Changed(replace(new, leaves=()), change, _error(old, new)))
    doubts += [("other calls", each.kind) for each in earlier.values()]
    doubt, doubted = doubts[0] if doubts else (None, "") if agree else ("unreadable", "")
    changed = next(iter(changes), None)
    return Compared(agree=agree, made=after.made, is_exact=is_exact, changed=changed, doubt=doubt, doubted=doubted)


def _error(old: ModuleCall, new: ModuleCall) -> float | None:
    """Return the largest relative difference, or None where there is another than of values."""
    if (change := first_change(old.leaves, new.leaves)) and change.kind != "value":
        return None
    errors = (
        abs(a - b) / ((abs(a) + max(one.scale, other.scale)) or 1)
        for one, other in zip(old.leaves, new.leaves, strict=True)
        for a, b in zip(one.values, other.values, strict=False)
    )
    return max(errors, default=0.0) or (None if change else 0.0)


def _confirmed(
    first: Compared, base: Calls, column: Calls, base_again: Calls, column_again: Calls, disturbed: Calls
) -> Compared:
    assert first.changed
    changed, doubt = _compared(base, column).changed, None
    if changed is None:
        return replace(first, changed=None, doubt="varies", doubted=first.changed.call.kind)
    old, new, old_again, new_again, noisy = (
        next((each for each in calls.kept if each.key == changed.call.key), None)
        for calls in (base, column, base_again, column_again, disturbed)
    )
    assert old is not None
    assert new is not None
    if not (old_again and new_again) or first_change(old.leaves + new.leaves, old_again.leaves + new_again.leaves):
        doubt = "varies"
    elif noisy and ((noise := _error(old, noisy)) is None or _BEYOND_NOISE * noise > (changed.error or float("inf"))):
        doubt = "sensitive"
    if doubt:
        return replace(first, changed=None, doubt=doubt, doubted=changed.call.kind)
    return replace(first, changed=changed, doubt=None, doubted="")


def _ended(pair: Pair) -> Unchecked | None:
    for ended in filter(None, (pair.log.ending(pair.case.id, side) for side in pair.sides)):
        return Unchecked("skipped" if ended.status == "skipped" else "fails", ended.column)
    return None


def find(pair: Pair, gathered: Any) -> Finding[Compared]:
    if why := _ended(pair):
        return Finding("unchecked", why, blocks=() if why.why == "skipped" else None)
    found = msgspec.convert(gathered, Compared)
    evidence = Evidence(modules=found.agree + bool(found.changed), of_modules=found.made)
    if found.changed is None:
        return Finding("unchecked" if found.doubt else "same", found, evidence=evidence)
    call, change = found.changed.call, found.changed.change
    where: dict[str, Any] = {"file": call.file or None, "line": call.line or None}
    place: Divergence = replace(
        divergence(pair, change),
        phase="forward",
        module=call.name,
        operator=call.kind,
        error=found.changed.error,
        **where,
    )
    sides: dict[str, Any] = {"base": pair.base, "column": pair.column, "cause": call.kind, "message": str(change)}
    group = Group(kind="result", question="result", cases=(pair.case.id,), is_worse=True, **sides, **where)
    return Finding("changed", found, True, _TRIPS, adds={"divergences": [place], "groups": [group]}, evidence=evidence)
