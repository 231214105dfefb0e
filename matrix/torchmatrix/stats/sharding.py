"""Splits a run by case, never by column."""

from collections.abc import Sequence

from torchmatrix.model.cases import Case


def share(cases: Sequence[Case], shard: tuple[int, int] | None) -> list[Case]:
    """Dealt like cards by sorted id, so it depends neither on the targets' order nor on the machine."""
    if shard is None:
        return list(cases)
    number, count = shard
    mine = set(sorted(case.id for case in cases)[number - 1 :: count])
    return [case for case in cases if case.id in mine]
