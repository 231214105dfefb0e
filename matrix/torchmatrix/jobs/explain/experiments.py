"""Makes the paired measurements that turn a lead into a cause. The settings are in experiments.toml."""

import platform
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.analysis import series
from torchmatrix.analysis.assessment import Pair
from torchmatrix.envs import Environments
from torchmatrix.envs.plan.extras import name_of
from torchmatrix.envs.plan.needs import COMPANIONS
from torchmatrix.envs.plan.planner import forced
from torchmatrix.measure.advice import release_of
from torchmatrix.measure.measuring import Measurer
from torchmatrix.measure.progress import Progress
from torchmatrix.measure.stages import GivenPairs, Stage
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.model.findings import Experiment
from torchmatrix.model.run_log import RunLog
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.verdict import LOOKS, Judgement, Observation, estimate, judge

Effect = Literal["closes", "narrows", "stays", "inconclusive"]

# What is left of the gap, as a share of it on a log scale.
_CLOSED = 0.2
_NARROWED = 0.75
_MOST_ROUNDS = LOOKS[2]
_MOST_PACKAGES = 12  # each needs an environment of its own
_FOLLOW_TORCH = ("setuptools", *COMPANIONS)


class Trial(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    how: str = ""
    device: str = ""
    uses: str = ""
    threaded: bool = False
    capability: str = ""
    torch: str = ""
    libc: str = ""
    sequence: bool = False
    threads: int | None = None
    env: dict[str, str] = {}
    flags: dict[str, Any] = {}
    is_one_sided: bool = False  # the base stays as it is
    package: str = ""
    only_newer: bool = False  # torch loads only its own major version, and no older minor one
    requirement: str = ""  # the base's own for that package, where it has one


class Evidence(NamedTuple):
    base: ColumnInfo
    column: ColumnInfo
    names: str  # of all that the profiles saw
    is_steady: bool


def applicable(evidence: Evidence, device_kind: str) -> list[Trial]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    infos = (evidence.base, evidence.column)
    return [
        trial
        for trial in msgspec.convert(table["experiment"], list[Trial])
        if trial.device in ("", device_kind)
        and re.search(trial.uses, evidence.names)
        and (not trial.threaded or any((info.threads or 1) > 1 for info in infos))
        and any(re.search(trial.capability, info.libraries.get("CPU capability", "")) for info in infos)
        and trial.libc in ("", platform.libc_ver()[0])
        and (not trial.torch or all(SpecifierSet(trial.torch).contains(release_of(info.torch)) for info in infos))
        and (not trial.sequence or not evidence.is_steady)
        and (not trial.package or _changed_package(trial, *infos))
    ]


def package_trials(base: Column, column: Column, profiled: str) -> list[Trial]:
    """Return a trial for each package that the two columns ask for differently, those in the profiles first."""
    if base.recipe is None or column.recipe is None:
        return []
    before, after = ({name_of(each): each for each in recipe.requirements} for recipe in (base.recipe, column.recipe))
    names = [name for name in before if after.get(name, before[name]) != before[name] and name not in _FOLLOW_TORCH]
    names.sort(key=lambda name: f"{name.replace('-', '_')}/" not in profiled)
    return [
        Trial(name=f"with the base's {name}", how=before[name], package=name, requirement=before[name])
        for name in names[:_MOST_PACKAGES]
    ]


class Experimenter:
    def __init__(self, log: RunLog, measurer: Measurer, environments: Environments, progress: Progress) -> None:
        self._log, self._measurer, self._environments, self._progress = log, measurer, environments, progress

    def run(self, trial: Trial, case: Case, base: Column, column: Column, gap: float, threshold: float) -> Experiment:
        """Measure the gap with the setting on both sides, and the column with it against itself without."""
        trial, changed = self._applied(trial, base, column)
        self._progress.tell(f"Experiment: {trial.name}.")
        stage = f"experiment {case.id}: {column.id} {trial.name}"
        across, within = Pair(changed[0].id, changed[1].id), Pair(column.id, changed[1].id)
        threshold = max(threshold, _CLOSED * abs(gap))

        def seen(pair: Pair) -> tuple[Observation, ...]:
            return series.observe_part(self._log.rounds[stage, case.id], self._log.main_part(case.id), *pair[:2])

        def is_open(_: str, pair: Pair) -> bool:
            rounds = seen(pair)
            if not rounds and self._log.rounds_of(stage, case.id, *pair[:2]):
                return False  # the setting changed the work
            if len(rounds) not in LOOKS or len(rounds) >= _MOST_ROUNDS:
                return len(rounds) < _MOST_ROUNDS
            if pair == across:
                return _effect(estimate(rounds), gap) == "inconclusive"
            gain = judge(rounds, threshold)
            return gain.is_open and gain.interval is not None and gain.interval.centre < -threshold

        columns = list({each.id: each for each in (changed[0], column, changed[1])}.values())
        pairs = [across, *[within] * (within.base != within.column)]
        self._measurer.measure(Stage(stage, [case], columns, GivenPairs(pairs, is_open), lambda _: threshold))
        if len(seen(across)) < LOOKS[0]:
            summary = f"It could not be measured: {self._cause(stage, changed)}"
            return Experiment(name=trial.name, how=trial.how, effect="failed", summary=summary)
        return _worded(
            trial, column, estimate(seen(across)), judge(seen(within) if within in pairs else (), threshold), gap
        )

    def _applied(self, trial: Trial, base: Column, column: Column) -> tuple[Trial, list[Column]]:
        """Return the trial with its instructions, and both columns under it."""
        if not trial.package:
            return trial, [base if trial.is_one_sided else _with(trial, base), _with(trial, column)]
        if trial.requirement:
            pinned = replace(forced(column, trial.requirement), id=f"{column.id} {trial.name}")
            self._environments.announce([pinned])
            return trial, [base, pinned]
        before, after = self._log.columns[base.id], self._log.columns[column.id]
        package = _changed_package(trial, before, after)
        if trial.only_newer and Version(before.packages[package]) < Version(after.packages[package]):
            pinned = self._environments.pinned(base, package, after.packages[package])
            self._environments.announce([pinned])
            return replace(trial, how=f"{package}=={after.packages[package]} in {base.id}"), [pinned, column]
        pinned = self._environments.pinned(column, package, before.packages[package])
        self._environments.announce([pinned])
        return replace(trial, how=f"{package}=={before.packages[package]}"), [base, pinned]

    def _cause(self, stage: str, columns: Sequence[Column]) -> str:
        causes = [end.message for end in self._log.ended.values() if end.stage == stage]
        causes += [self._log.columns[c.id].message for c in columns if self._log.column_failed(c.id)]
        return causes[0] if causes else "the budget ended"


def _changed_package(trial: Trial, base: ColumnInfo, column: ColumnInfo) -> str:
    before, after = base.packages, column.packages
    changed = (p for p in before if re.fullmatch(trial.package, p) and after.get(p) not in (None, before[p]))
    return next((p for p in changed if not trial.only_newer or Version(before[p]).major == Version(after[p]).major), "")


def _with(trial: Trial, column: Column) -> Column:
    settings = {"env": column.env | trial.env, "flags": column.flags | trial.flags}
    return replace(column, id=f"{column.id} {trial.name}", threads=trial.threads or column.threads, **settings)


def _effect(left: Interval, gap: float) -> Effect:
    least, most = sorted((left.low / gap, left.high / gap))
    if most < _CLOSED:
        return "closes"
    if most < _NARROWED:
        return "narrows" if least > 0 else "inconclusive"
    return "stays" if least > 0.5 else "inconclusive"


def _worded(trial: Trial, column: Column, left: Interval, gain: Judgement, gap: float) -> Experiment:
    effect = _effect(left, gap)
    ratio, low, high = left.ratios()
    own = gain.interval.ratios()[0] if gain.interval else None
    workaround = gain.verdict == "faster" and gap > 0 and effect in ("closes", "narrows")
    summary = f"The gap {'is unclear' if effect == 'inconclusive' else effect}."
    if own and gain.verdict == "faster":
        summary += f" {column.id} itself becomes {1 / own:.2f}x faster."
    elif effect in ("closes", "narrows") and gap > 0:
        summary += f" {column.id} itself was not shown to gain, so this is no workaround."
    return Experiment(
        name=trial.name,
        how=trial.how,
        effect=effect,
        summary=summary,
        ratio=ratio,
        low=low,
        high=high,
        workaround=workaround,
        gain=own,
        package=trial.package if trial.requirement else "",
    )
