"""Splits pairs into groups whose columns fit on the disk and in memory together."""

from collections.abc import Callable, Collection, Iterator, Sequence

import psutil

from torchmatrix.stats.assessment import Pair

# A parent with torch imported and a child with a small case. Larger cases narrow a round by themselves.
COLUMN_BYTES = 600_000_000
_SHARE_OF_FREE_MEMORY = 0.5


def most_columns(memory_cap_bytes: int | None) -> int:
    cap = memory_cap_bytes or psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY
    return max(2, int(cap / COLUMN_BYTES))


def groups(pairs: Sequence[Pair], fit: Callable[[Collection[str]], bool]) -> Iterator[tuple[set[str], float]]:
    """Each group, and its share of the pairs that were still waiting. `fit` is asked as late as possible."""
    waiting = list(pairs)
    while waiting:
        group = set(waiting[0][:2])
        for pair in waiting[1:]:
            if group >= set(pair[:2]):
                continue
            if not fit(group | set(pair[:2])):
                break
            group |= set(pair[:2])
        rest = [pair for pair in waiting if not group >= set(pair[:2])]
        yield group, 1 - len(rest) / len(waiting)
        # Neighbours that did not fit beside the baseline are not worth installing one of them again.
        waiting = [pair for pair in rest if pair.against != "previous" or pair.column not in group]
