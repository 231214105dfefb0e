"""Tells what two columns' passes show from what the shortening itself has caused."""

import math
import re
from collections.abc import Sequence
from typing import Any

from torchmatrix.model.records import Ended
from torchmatrix.portable.messages import LateOrder
from torchmatrix.questions.failure.facts import is_same_error
from torchmatrix.questions.late.observed import Pass, Side
from torchmatrix.questions.late.running import FIRST_PASSES, Passes, Reply
from torchmatrix.questions.result.lockstep import written_files
from torchmatrix.questions.result.printed import Line, compare_printed
from torchmatrix.questions.result.written import Files, Rules, compare_written

# What a barely trained model, or a list or a file that skipped passes would have filled, may raise by chance.
_MAY_BE_CHANCE = ("AssertionError", "ValueError", "IndexError", "KeyError", "NameError", "UnboundLocalError")
_MAY_BE_CHANCE += ("FileNotFoundError", "ZeroDivisionError", "OverflowError", "StopIteration")  # type: ignore[assignment]
_TRIES_FOR_CHANCE = 3
_ROUNDING, _ROUNDING_IN_16_BITS = 1e-4, 2e-2  # of an output's mean magnitude
_OF_SPEED = re.compile(r"(?i)time|elapsed|took|sec|speed|throughput|\beta\b|/s\b")
_LEAST_SUDDEN = 10  # times the rounding. A small batch at a high rate comes near that from equal outputs
_SUDDEN = 100  # times the largest difference so far: more than training makes of a rounding error in one step


def judged(passes: Passes, replies: Sequence[Reply], order: LateOrder) -> Pass:
    before, after = (passes.side(*each) for each in zip(passes.pair.sides, replies, strict=True))
    outputs = list(zip(*(each.get("late", {}).get("outputs", ()) for each in replies), strict=False))
    # In units of what rounding explains. The column knows whether it had the baseline's weights.
    on_equal, others = ([_error(old, new) for old, new in outputs if new[2] == is_equal] for is_equal in (True, False))
    has_drifted, files = max(others, default=0) > 1, [written_files(passes.pair, each) for each in replies]
    is_suspect = max(on_equal, default=0) > 1 or (
        _is_sudden(others) if has_drifted else _leaves_otherwise((before, after), files)
    )
    found: dict[str, Any] = {"has_drifted": has_drifted, "evaluations": len(on_equal), "is_suspect": is_suspect}
    for at in (1, 0):
        failed, other = (before, after)[at].ended, (before, after)[1 - at]
        if failed and _fails_first(passes, replies, at) and _repeats(passes, failed, at, order):
            has_run_it = not failed.file or (failed.file, failed.line) in _lines(passes, replies[1 - at])
            found |= {"fails_in": failed.column} if has_run_it else {"is_apart": not other.ended}
            break
    return Pass(sides=(before, after), **found)


def _lines(passes: Passes, reply: Reply) -> set[tuple[str, int]]:
    seen = reply.get("late", {}).get("lines", ())
    names = {file: passes.pair.case.short_name(file) for file in {file for file, _ in seen}}
    return {(names[file], line) for file, line in seen}


def _fails_first(passes: Passes, replies: Sequence[Reply], at: int) -> bool:
    """Return whether one column fails at a point that the other has got past."""
    own, other = (passes.side(passes.pair.sides[each], replies[each]) for each in (at, 1 - at))
    if not own.ended or (other.ended and is_same_error(own.ended, other.ended)):
        return False
    if not other.ended and not other.checked.stopped:
        return True
    if "late" not in replies[at] or other.calls != own.calls:
        return "late" in replies[at] and other.calls > own.calls
    return bool(other.ended and (other.ended.file, other.ended.line) not in _lines(passes, replies[at]))


def _repeats(passes: Passes, failed: Ended, at: int, order: LateOrder) -> bool:
    """Try again with other random numbers and more of each loop. The upgrade's failure comes back, and only there."""
    sides, is_own = passes.pair.sides, failed.code.startswith(("raise", "assert"))
    for number in range(1, 1 + (_TRIES_FOR_CHANCE if is_own or failed.error_type in _MAY_BE_CHANCE else 1)):
        varied: LateOrder = order | {"seed": number, "passes": passes.order["passes"] and FIRST_PASSES + 2 * number}
        own = passes.alone(sides[at], varied)
        if not ((again := passes.side(sides[at], own).ended) and is_same_error(failed, again)):
            return False
        other = passes.alone(sides[1 - at], varied)
        if not _fails_first(passes, [other, own] if at else [own, other], at):
            return False
    return True


def _error(before: Sequence[Any], after: Sequence[Any]) -> float:
    old, new = (math.inf if each[1] is None or not math.isfinite(each[1]) else each[1] for each in (before, after))
    error = 0.0 if old == new else 1.0 if math.inf in (old, new) else abs(old - new) / max(old, new)
    return error / (_ROUNDING if before[0] > 2 else _ROUNDING_IN_16_BITS)


def _is_sudden(errors: Sequence[float]) -> bool:
    """Return whether outputs part all at once, after the first steps, which were compared layer by layer already."""
    first = next(number for number, each in enumerate(errors) if each > 1)
    return first >= FIRST_PASSES and errors[first] > max(_LEAST_SUDDEN, _SUDDEN * max(errors[:first]))


def _leaves_otherwise(sides: Sequence[Side], files: Sequence[Files]) -> bool:
    """Compare the files, and the lines that seem to hold no time. To tell a time from a result takes more processes."""
    printed = ([Line(*each) for each in side.checked.watched.get("result", ())] for side in sides)
    before, after = ([e for e in own if not e.is_foreign and not _OF_SPEED.search(e.text)] for own in printed)
    own = [{path: each for path, each in side.items() if not each.contents.get("is_log")} for side in files]
    written = compare_written(own[0], own[1], (), (), Rules(is_same_build=False, drifts_from=-1))
    return compare_printed(before, after).differs or bool(written.first and written.first.kind != "text")
