"""Reads what earlier releases stored in other shapes. The files themselves are never rewritten."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any

import msgspec
from msgspec.structs import replace

from torchmatrix.model.answers import TIME
from torchmatrix.model.findings import Bisection, CaseBisection, Explanation
from torchmatrix.model.records import (
    MAIN,
    Checked,
    Described,
    Ended,
    Observed,
    Readings,
    Record,
    Round,
    Sample,
    Swept,
    Timing,
)
from torchmatrix.model.results import FIRST, IMPORT, LATER, STARTUP, STEP, TOTAL, Memory, Results
from torchmatrix.model.run_log import RunLog

# Before timing modes stored their titles, these followed from a case's kind.
_TITLES = {
    "steady": {TOTAL: "A call", FIRST: "First call"},
    "sequence": {TOTAL: "All steps", FIRST: "First step", LATER: "Later steps"},
    "script": {TOTAL: "The whole script"},
}
_IN_ROUNDS = "memory in rounds"  # marks a first run that is made up from a round


def earlier_records(line: bytes) -> list[Record]:
    """Return a sweep's round whose difference is a sentence, or else a round whose samples have a field for each part.

    With the second comes what those say of its cells' first runs. Raises msgspec.DecodeError for any other line.
    """
    try:
        stored = msgspec.json.decode(line)
        if stored["type"] == "swept":
            return [msgspec.convert(stored | {"difference": _worded(stored["difference"])}, Swept)]
        samples = {column: _sample(each, stored["kind"]) for column, each in stored["samples"].items()}
    except (LookupError, TypeError, AttributeError) as error:
        raise msgspec.DecodeError(str(error)) from None
    round_ = replace(msgspec.convert(stored | {"samples": {}}, Round), samples=samples)
    return [round_, *(_seen(round_.case, column, each) for column, each in stored["samples"].items())]


def _worded(sentence: str) -> dict[str, str] | None:
    return {"kind": "worded", "after": sentence} if sentence else None


def _sample(old: dict[str, Any], kind: str) -> Sample:
    seconds, steps, is_sequence = tuple(old["seconds"]), old.get("steps"), kind == "sequence"

    def summed(times_s: Sequence[float], **more: Any) -> Readings:
        return Readings(seconds=(math.fsum(times_s),), is_sum=True, **more)

    parts = {TOTAL: Readings(seconds=seconds, is_sum=kind == "script")}
    if is_sequence:
        parts[TOTAL] = summed(seconds, steps_s=seconds, work=tuple(old.get("work", ())))
    if old.get("first_s") is not None:
        parts[FIRST] = Readings(seconds=(old["first_s"],))
    if is_sequence and len(seconds) > 1:
        parts[LATER] = summed(seconds[1:])
    if steps:
        parts[STEP] = Readings(seconds=tuple(steps["blocks_s"]), steps_s=tuple(steps["curve_s"]), adds_up=True)
        parts[STARTUP] = Readings(seconds=tuple(steps["curve_s"][:1]))
    for name, times_s in old.get("phases_s", {}).items():
        parts[name] = summed(times_s) if is_sequence else Readings(seconds=tuple(times_s))
    for name, timer in old.get("timers", {}).items():
        more = {"steps_s": tuple(timer.get("steps_s", ())), "passes": timer.get("passes", 0)}
        parts[name] = Readings(seconds=(timer["mean_s"],), source=timer.get("source", ""), **more)
    if old.get("import_s") is not None:
        parts[IMPORT] = Readings(seconds=(old["import_s"],))
    return Sample(
        parts=parts,
        loops=old.get("loops", 1),
        returned_s=old.get("returned_s"),
        busy_s=old.get("busy_s", 0.0),
        steps=len(seconds) if is_sequence else steps["seen"] if steps else 0,
        warm_up=steps["warm_up"] if steps else 0,
        endings=tuple(f"left at line {line}" for line in old.get("left_at", ())),
    )


def _seen(case: str, column: str, old: dict[str, Any]) -> Checked:
    watched = {_IN_ROUNDS: old.get("memory", {})}
    stopped = bool(old.get("steps") and old["steps"]["stopped"])
    return Checked(case=case, column=column, stopped=stopped, written=tuple(old.get("written", ())), watched=watched)


def upgraded_records(records: Sequence[Record]) -> Iterator[Record]:
    """Yield the records, each case with a timing that names its mode, and each cell with one first run."""
    timed = {record.case for record in records if isinstance(record, Timing)}
    checks: dict[tuple[str, str], Checked] = {}
    readings: dict[tuple[str, str], list[dict[str, int]]] = {}
    for record in records:
        if isinstance(record, Round) and record.case not in timed:
            timed.add(record.case)
            yield Timing(case=record.case, kind=record.kind, mode=record.kind, titles=_TITLES.get(record.kind, {}))
        if isinstance(record, Timing) and not record.mode:
            is_stopped = bool(record.steps and record.steps.stop_at)
            record = (
                replace(record, mode="steps", main=STEP, beside=()) if is_stopped else replace(record, mode=record.kind)
            )
        if isinstance(record, Observed) and record.question == "result" and isinstance(record.found, dict):
            elements = record.found.get("elements")
            typed = {"elements": _worded(elements)} if isinstance(elements, str) else {}
            record = replace(record, found=_typed_limits(record.found) | typed)
        if isinstance(record, Checked):
            cell = record.case, record.column
            if _IN_ROUNDS in record.watched:
                readings.setdefault(cell, []).append(record.watched[_IN_ROUNDS])
                record = _joined(checks.get(cell, record), record, readings[cell])
            checks[cell] = record
        yield record


def upgraded_log(records: Sequence[Record]) -> RunLog:
    """Return a stored log. One that is finished, with no first run watched, was asked only of time."""
    log = RunLog(upgraded_records(records))
    is_whole = log.finished is not None and not log.finished.out_of_budget
    log.has_only_times = is_whole and bool(log.checks) and not any(each.watched for each in log.checks.values())
    return log


def _typed_limits(found: dict[str, Any]) -> dict[str, Any]:
    """Return a comparison of results whose limits were stored as sentences, with those as limits."""
    worded = {"gaps": [found["unchecked"]] if found.get("unchecked") else [], "limits": list(found.get("remarks", ()))}
    if largest := found.get("largest"):
        worded["limits"].insert(0, f"The largest error is {largest[0]:.2g}, and rounding gives {largest[1]:.2g}.")
    return found | {
        name: [{"kind": "worded", "text": each} for each in texts] for name, texts in worded.items() if texts
    }


def _joined(first: Checked, in_round: Checked, readings: Sequence[dict[str, int]]) -> Checked:
    kinds = dict.fromkeys(kind for each in readings for kind in each)
    sizes = {f"{kind}_bytes": median_low(each[kind] for each in readings if kind in each) for kind in kinds}
    return replace(
        first,
        stopped=in_round.stopped,
        written=first.written or in_round.written,
        watched={},
        memory=Memory(**sizes) if sizes else None,
    )


def upgraded_results(results: Results) -> Results:
    cases = (replace(case, titles=case.titles or _TITLES.get(case.kind, {})) for case in results.cases)
    answers = (
        replace(each, is_undecided=True)
        if (each.question, each.status) == (TIME, "unchecked") and "which is unconfirmed" in each.summary
        else each
        for each in results.answers
    )
    return replace(results, cases=tuple(cases), answers=tuple(answers))


def upgraded_explanation(found: Explanation) -> Explanation:
    """Return an explanation with the question of its first reproducer, which only its sentences used to name."""
    question = next((name for name, said in found.answers.items() if "reproducer.py" in said), found.reproducer_for)
    others = tuple(map(upgraded_explanation, found.others))
    return replace(found, headline=_headline(found), reproducer_for=question, others=others)


def upgraded_bisection(found: Bisection) -> Bisection:
    return replace(found, cases=tuple(replace(case, headline=_headline(case)) for case in found.cases))


def _headline(found: CaseBisection | Explanation) -> str:
    return found.headline or re.split(r"(?<=\.) (?=[A-Z\d`])", found.answer)[0]


def log_of(results: Results) -> RunLog:
    """Return as much of a log as results without answers hold: the columns, and the cells that ended."""
    endings = (
        Ended(stage=MAIN, case=cell.case, column=cell.column, status=cell.status, message=cell.message)
        for cell in results.cells
        if cell.status != "ok" and "budget" not in cell.message
    )
    log = RunLog([*map(Described, results.columns), *endings])
    log.has_only_times = True
    return log
