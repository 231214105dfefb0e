"""Splits pairs of columns into groups that fit on the disk and in memory together."""

from collections.abc import Callable, Collection, Iterator, Sequence

Sides = tuple[str, str]


def groups(
    pairs: Sequence[Sides], optional: Collection[Sides], fit: Callable[[Collection[str]], bool]
) -> Iterator[tuple[set[str], float]]:
    """Yield each group, and its share of the pairs that were still waiting. `fit` is asked as late as possible."""
    waiting = list(pairs)
    while waiting:
        group = set(waiting[0])
        for pair in waiting[1:]:
            if not (group >= set(pair) or fit(group | set(pair))):
                break
            group |= set(pair)
        rest = [pair for pair in waiting if not group >= set(pair)]
        yield group, 1 - len(rest) / len(waiting)
        # Neighbours that did not fit beside the baseline are not worth installing one of them again.
        waiting = [pair for pair in rest if pair not in optional or pair[1] not in group]
