"""Lists what else differs between two columns, and where to read about it."""

import re
from collections.abc import Iterator

from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.findings import Difference
from torchmatrix.report.content.environments import settings

_REPOSITORY = "https://github.com/pytorch/pytorch"


def differences(base: ColumnInfo, column: ColumnInfo) -> Iterator[Difference]:
    before, after = (
        settings(info) | {name: info.packages[name] for name in ("triton", "mkl") if name in info.packages}
        for info in (base, column)
    )
    for name in before | after:
        if before.get(name) != after.get(name):
            yield Difference(name, before.get(name, "none"), after.get(name, "none"))


def links(base: ColumnInfo, column: ColumnInfo) -> dict[str, str]:
    found = {}
    if base.commit != column.commit and all(re.fullmatch(r"[0-9a-f]{7,40}", info.commit) for info in (base, column)):
        found[f"Commits from {base.torch} to {column.torch}"] = f"{_REPOSITORY}/compare/{base.commit}...{column.commit}"
    if base.torch != column.torch and re.fullmatch(r"\d+\.\d+\.\d+", column.torch):
        found[f"Release notes of {column.torch}"] = f"{_REPOSITORY}/releases/tag/v{column.torch}"
    return found
