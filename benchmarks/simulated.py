"""Seeded simulations, for rates that would take days to count on real runs."""

import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks.running import Row, share
from torchmatrix.model.thresholds import as_threshold
from torchmatrix.stats.search import Evidence, Purpose, Span, search
from torchmatrix.stats.verdict import (
    LOOKS,
    SUSPICIOUS,
    Judgement,
    Observation,
    correction,
    judge,
    looks_large,
    next_look,
)

NOISE = Path(__file__).with_name("noise.json")
THRESHOLD = as_threshold(3)
RELEASES = 31
# Gives the next generation's rounds.
Source = Callable[[], Sequence[tuple[float, float]]]


def heavy_tailed(draw: random.Random, level: float, noise: float) -> Source:
    """Student's t with 3 degrees of freedom and this standard deviation; a fifth of the variance is the parents'."""

    def student() -> float:
        return draw.gauss(0, 1) / math.sqrt(draw.gammavariate(1.5, 2 / 3)) / math.sqrt(3)

    def generation() -> list[tuple[float, float]]:
        bias = student() * noise * math.sqrt(0.2)
        values = [level + bias + student() * noise * math.sqrt(0.8) for _ in range(2)]
        return [(value, value + student() * noise / 2) for value in values]

    return generation


def to_next_look(seen: tuple[Observation, ...], source: Source) -> tuple[Observation, ...]:
    rounds, look = list(seen), next_look(len(seen)) or len(seen)
    while len(rounds) < look:
        parents = str(len(rounds))
        rounds += [Observation(parents, *values) for values in source()]
    return tuple(rounds[:look])


def slow_mode(draw: random.Random, level: float, share: float, bias: float = 0.03) -> Source:
    """One round a generation. Each side's process is twice as slow with this chance, and its parent has a bias."""

    def side() -> float:
        return math.log(2) * (draw.random() < share) + draw.gauss(0, bias) + draw.gauss(0, 0.01)

    def generation() -> list[tuple[float, float]]:
        value = level + side() - side()
        return [(value, value)]

    return generation


def simulate_run(sources: Sequence[Source], threshold: float = THRESHOLD) -> list[Judgement]:
    """Judge as a run does: after every round, and with new parents for each while a change looks large."""
    series: list[tuple[Observation, ...]] = [() for _ in sources]
    to_come = list(series)  # each one's rounds up to its next look
    while True:
        flagged = correction([(seen, threshold) for seen in series], 1, len(sources))
        judgements = [judge(seen, threshold, flagged, len(sources)) for seen in series]
        if not any(judgement.is_open for judgement in judgements):
            return judgements
        for index in (index for index, judgement in enumerate(judgements) if judgement.is_open):
            seen = series[index]
            if not seen or (looks_large(seen, SUSPICIOUS) and len(seen) < LOOKS[1]):
                series[index] = (*seen, Observation(str(len(seen)), *sources[index]()[0]))
            else:
                if len(to_come[index]) <= len(seen) or to_come[index][: len(seen)] != seen:
                    to_come[index] = to_next_look(seen, sources[index])
                series[index] = to_come[index][: max(LOOKS[0], len(seen) + 1)]


def evidence(scale: float) -> Iterator[Row]:
    draw, runs = random.Random(0), range(round(2000 * scale))
    for part in (0.0, 0.2, 0.35, 0.5):
        found = [simulate_run([slow_mode(draw, 0, part)])[0] for _ in runs]
        changed = (judgement.verdict in ("slower", "faster") for judgement in found)
        yield f"unchanged, {part:.0%} of processes twice as slow: false changes", share(changed)
    for noise in (0.01, 0.03):
        found = [simulate_run([heavy_tailed(draw, math.log(1.05), noise)])[0] for _ in runs]
        yield f"+5% with {noise:.0%} of noise a round: called `same`", share(j.verdict == "same" for j in found)
    for ratio, part in ((2, 0.0), (10, 0.0), (10, 0.35)):
        found = [simulate_run([slow_mode(draw, math.log(ratio), part)])[0] for _ in runs]
        caught, rounds = share(j.verdict == "slower" for j in found), median(len(j.values) for j in found)
        yield f"{ratio}x, {part:.0%} of processes twice as slow: caught", f"{caught}, in a median of {rounds:g} rounds"


class History:
    """Releases with planted levels, some of them broken."""

    def __init__(self, draw: random.Random, levels: Sequence[float], noise: float, broken: set[int]) -> None:
        self._draw, self._levels, self._noise, self._broken = draw, levels, noise, broken
        self.installed = {0, len(levels) - 1}

    def cost(self, low: int, index: int, high: int) -> int:
        return 1 if index in self.installed else 2

    def is_spent(self) -> bool:
        return False

    def measure(
        self, purpose: Purpose, spans: Sequence[Span], is_open: Callable[[tuple[Observation, ...]], bool]
    ) -> list[Evidence]:
        evidence: list[Evidence] = []
        for low, high in spans:
            self.installed |= {low, high}
            seen: tuple[Observation, ...] = ()
            while not self._broken & {low, high} and is_open(seen):
                seen = to_next_look(seen, heavy_tailed(self._draw, self._levels[high] - self._levels[low], self._noise))
            evidence.append(seen or None)
        return evidence


def bisect_once(seed: int, steps_by_noise: float) -> tuple[bool, bool, int]:
    """Whether the answer is right, whether it names a culprit, and the installs besides the ends."""
    draw = random.Random(seed)
    noise, at = draw.uniform(0.02, 0.06), draw.randrange(1, RELEASES)
    broken = set(draw.sample(range(1, RELEASES - 1), 2))
    history = History(draw, [steps_by_noise * noise * (index >= at) for index in range(RELEASES)], noise, broken)
    answer = search(RELEASES, history, THRESHOLD)
    working = [index for index in range(RELEASES) if index not in broken]
    tightest = (max(i for i in working if i < at), min(i for i in working if i >= at))
    return [step.span for step in answer.steps] == [tightest], bool(answer.steps), len(history.installed) - 2


def bisection(scale: float) -> Iterator[Row]:
    seeds = range(round(2000 * scale))
    stepped = [bisect_once(seed, 2) for seed in seeds]
    yield "bisect, a step twice the noise: right", share(right for right, _, _ in stepped)
    yield "bisect, a step twice the noise: a wrong release named", share(named > right for right, named, _ in stepped)
    yield "bisect: median installs besides the ends", f"{median(installs for _, _, installs in stepped):g}"
    yield "bisect, flat histories: a culprit named", share(bisect_once(seed, 0)[1] for seed in seeds)


def recorded_noise(draw: random.Random, cells: Sequence[Sequence[Sequence[Sequence[float]]]]) -> Source:
    """Resamples the generations of one recorded same-against-same kernel."""
    generations = draw.choice(cells)
    return lambda: [(typical, overall) for typical, overall in draw.choice(generations)]


def gate(scale: float) -> Iterator[Row]:
    cells, draw = list(json.loads(NOISE.read_text()).values()), random.Random(0)
    runs = [simulate_run([recorded_noise(draw, cells) for _ in range(60)]) for _ in range(round(400 * scale))]
    tripped = (any(judgement.verdict == "slower" for judgement in run) for run in runs)
    yield "60 unchanged cases on recorded noise: runs that trip the gate", share(tripped)
