"""The untimed tasks that come before a column's or a cell's first round."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.measure.advice import word_device_failure
from torchmatrix.measure.crew import Crew
from torchmatrix.measure.scripts import run_to_the_end
from torchmatrix.measure.workers import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.model.records import Checked
from torchmatrix.privacy import HIDDEN, is_secret
from torchmatrix.protocol import Message
from torchmatrix.stats.outputs import compare_leaves, compare_outputs


def ask_once(crew: Crew, column: str, task: Message, case: Case | None = None) -> Message:
    """One child does a whole task alone. Raises CellEnded."""
    with crew.turns([column], task, case) as turns:
        replies = turns.start()
        if task["do"] == "script":
            replies = run_to_the_end(turns)
    if turns.ended:
        raise turns.ended[column]
    return replies[column]


def failed_column(column: Column, message: str, log: str) -> ColumnInfo:
    torch, python = (column.recipe.torch.partition("+")[0], column.recipe.python) if column.recipe else ("", "")
    return ColumnInfo(
        id=column.id, spec=column.spec, torch=torch, python=python, status="failed", message=message, log=log
    )


def describe(crew: Crew, column: Column, log: str) -> ColumnInfo:
    try:
        found = ask_once(crew, column.id, {"do": "describe"})
    except CellEnded as ended:
        return failed_column(column, f"it cannot be described: {ended.message}", log)
    own = {name: HIDDEN if is_secret(name) else value for name, value in column.env.items()}
    ours = {"id": column.id, "spec": column.spec, "device": crew.device.name, "env": found["env"] | own}
    info = msgspec.convert(found | ours | {"torch": found["build"].partition("+")[0]}, ColumnInfo)
    if "device_error" in found:
        return replace(info, status="failed", message=word_device_failure(found, crew.device.name), log=log)
    return info


def check(crew: Crew, case: Case, column: str) -> Checked:
    """It also compiles the bytecode of whatever the case imports, which would otherwise slow the first round."""
    if case.kind == "script":
        ask_once(crew, column, {"do": "script"}, case)
        return Checked(case=case.id, column=column, unreadable="a script returns nothing")
    reply = ask_once(crew, column, {"do": "check"}, case)
    if case.kind == "sequence" and crew.device.kind != "cpu":
        reply["unsynchronized_s"] = ask_once(crew, column, {"do": "time", "unsynchronized": True}, case)["steps_s"]
    return msgspec.convert(reply | {"case": case.id, "column": column}, Checked)


def doubted(case: Case, checks: Sequence[Checked]) -> list[Checked]:
    """Those whose output would be called different, but has not been seen twice yet."""
    return [
        one
        for one in checks
        if one.repeatable is None
        and any(compare_outputs(one, other, case.random)[0] == "different" for other in checks)
    ]


def recheck(crew: Crew, case: Case, first: Checked) -> Checked:
    second = check(crew, case, first.column)
    return replace(first, repeatable=compare_leaves(first.leaves, second.leaves)[0] != "different")


def require_unchanged(stored: ColumnInfo, found: ColumnInfo) -> None:
    """Rounds of a resumed run are pooled with the stored ones, so the column must be the one that was measured."""
    for field in ("build", "commit", "python", "threads", "cpu", "gpu", "packages"):
        before, now = getattr(stored, field), getattr(found, field)
        if before != now and field == "packages":
            name = min(name for name in before | now if before.get(name) != now.get(name))
            field, before, now = f"package {name}", before.get(name), now.get(name)
        if before != now:
            raise InputError(f"cannot resume: column {stored.id} has changed; its {field} was {before} and is {now}")
