"""Has a column describe itself, before its first round."""

import msgspec
from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.measure.advice import word_device_failure
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.portable.messages import Description
from torchmatrix.privacy import HIDDEN, is_secret


def failed_column(column: Column, message: str, log: str) -> ColumnInfo:
    torch, python = (column.recipe.torch.partition("+")[0], column.recipe.python) if column.recipe else ("", "")
    return ColumnInfo(
        id=column.id, spec=column.spec, torch=torch, python=python, status="failed", message=message, log=log
    )


def describe(workers: Workers, column: Column, log: str) -> ColumnInfo:
    try:
        found = workers.ask_once(column.id, {"do": "describe"}, Description)
    except CellEnded as ended:
        return failed_column(column, f"it cannot be described: {ended.message}", log)
    own = {name: HIDDEN if is_secret(name) else value for name, value in column.env.items()}
    ours = {
        "gpu": found["trial"].get("gpu", ""),
        "id": column.id,
        "spec": column.spec,
        "device": workers.device.name,
        "env": found["env"] | own,
    }
    info = msgspec.convert({**found, **ours, "torch": found["build"].partition("+")[0]}, ColumnInfo)
    if "error" in found["trial"]:
        message = word_device_failure(found["build"], found["trial"], workers.device.name)
        return replace(info, status="failed", message=message, log=log)
    return info


def require_unchanged(stored: ColumnInfo, found: ColumnInfo) -> None:
    """Refuse a column that is no longer the one that was measured, since new rounds are pooled with stored ones."""
    for field in ("build", "commit", "python", "threads", "cpu", "gpu", "packages"):
        before, now = getattr(stored, field), getattr(found, field)
        if before != now and field == "packages":
            name = min(name for name in before | now if before.get(name) != now.get(name))
            field, before, now = f"package {name}", before.get(name), now.get(name)
        if before != now:
            raise InputError(f"cannot resume: column {stored.id} has changed; its {field} was {before} and is {now}")
