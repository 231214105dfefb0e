"""Splits a run by case, never by column."""

from collections.abc import Sequence

from torchmatrix.model.cases import Case


def share(cases: Sequence[Case], shard: tuple[int, int] | None) -> list[Case]:
    """Return a shard's cases, dealt out by sorted id, so that neither the targets' order nor the machine counts."""
    if shard is None:
        return list(cases)
    number, count = shard
    mine = set(sorted(case.id for case in cases)[number - 1 :: count])
    return [case for case in cases if case.id in mine]
