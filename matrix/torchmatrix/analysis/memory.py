"""Compares memory between columns."""

import math
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Literal

from torchmatrix.model.records import Round, Sample
from torchmatrix.model.results import Memory, MemoryChange
from torchmatrix.model.thresholds import as_threshold

KINDS: tuple[Literal["host", "allocated", "reserved", "growth"], ...] = ("host", "allocated", "reserved", "growth")
# Allocators round up and keep pools, so smaller differences say nothing about the case.
THRESHOLD = as_threshold(10)
_SLACK_BYTES = 4 << 20
_FEWEST_ROUNDS = 4


def typical_memory(samples: Sequence[Sample]) -> Memory | None:
    found = {kind: _readings(samples, kind) for kind in KINDS}
    sizes = {f"{kind}_bytes": median_low(readings) for kind, readings in found.items() if readings}
    return Memory(**sizes) if sizes else None


def memory_changes(rounds: Sequence[Round], base: str, column: str) -> Iterator[MemoryChange]:
    """Yield a change for each kind of memory.

    `more` and `less` need all but the extreme round of one column clear of the other's.
    """
    for kind in KINDS:
        old, new = (sorted(_readings([r.samples[side] for r in rounds], kind)) for side in (base, column))
        if not old or not new:
            continue
        before, after = median_low(old), median_low(new)
        verdict: Literal["more", "less", "same", "inconclusive"] = "inconclusive"
        if not _exceeds(before, after) and not _exceeds(after, before):
            verdict = "same"
        elif min(len(old), len(new)) >= _FEWEST_ROUNDS:
            verdict = "more" if _exceeds(new[1], old[-2]) else "less" if _exceeds(old[1], new[-2]) else verdict
        yield MemoryChange(
            case=rounds[0].case,
            base=base,
            column=column,
            kind=kind,
            base_bytes=before,
            column_bytes=after,
            verdict=verdict,
        )


def is_suspect(rounds: Sequence[Round], base: str, column: str) -> bool:
    """Return whether memory looks changed in too few rounds to tell."""
    few = sum(bool(round_.samples[base].memory) for round_ in rounds) < _FEWEST_ROUNDS
    return few and any(change.verdict == "inconclusive" for change in memory_changes(rounds, base, column))


def peak_reading(sample: Sample) -> Sequence[float]:
    """Return the peak on the device, or else on the host, for bisecting."""
    peak = sample.memory.get("allocated", sample.memory.get("host"))
    return () if peak is None else (peak + _SLACK_BYTES,)


def _readings(samples: Sequence[Sample], kind: str) -> list[int]:
    return [sample.memory[kind] for sample in samples if kind in sample.memory]


def _exceeds(more: int, less: int) -> bool:
    return more > less * math.exp(THRESHOLD) + _SLACK_BYTES
