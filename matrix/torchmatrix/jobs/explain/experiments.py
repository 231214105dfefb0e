"""Makes the paired measurements that turn a lead into a cause. The settings are in experiments.toml."""

import platform
import re
import tomllib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix.analysis.pair import Pair
from torchmatrix.envs.plan.extras import name_of
from torchmatrix.envs.plan.needs import COMPANIONS
from torchmatrix.envs.plan.planner import forced
from torchmatrix.jobs.launch import OpenRun
from torchmatrix.jobs.planning import Plan
from torchmatrix.measure.advice import release_of
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.model.findings import Experiment
from torchmatrix.questions.remedies import Remedy, compiler_defaults, joined, search
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.verdict import LOOKS, Judgement, estimate, judge

Effect = Literal["closes", "narrows", "stays", "inconclusive"]

# What is left of the gap, as a share of it on a log scale.
_CLOSED = 0.2
_NARROWED = 0.75
_MOST_ROUNDS = LOOKS[2]
_MOST_PACKAGES = 12  # each needs an environment of its own
_FOLLOW_TORCH = ("setuptools", *COMPANIONS)
COMPILATION_OFF = Remedy("with compilation off", "TORCHDYNAMO_DISABLE=1", "compilation", {"TORCHDYNAMO_DISABLE": "1"})
_TRITON = Remedy("with the base's Triton", package="(pytorch-)?triton")


class _Conditions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """When a remedy of experiments.toml is worth trying."""

    device: str = ""
    uses: str = ""
    threaded: bool = False
    capability: str = ""
    torch: str = ""
    libc: str = ""
    sequence: bool = False


def applicable(infos: Sequence[ColumnInfo], profiled: str, is_steady: bool, device_kind: str) -> list[Remedy]:
    """Return the listed remedies whose conditions hold. `profiled` has the names of all that the profiles saw."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["experiment"]
    listed = [(msgspec.convert(each.pop("when"), _Conditions), msgspec.convert(each, Remedy)) for each in table]
    return [
        remedy
        for when, remedy in listed
        if when.device in ("", device_kind)
        and re.search(when.uses, profiled)
        and (not when.threaded or any((info.threads or 1) > 1 for info in infos))
        and any(re.search(when.capability, info.libraries.get("CPU capability", "")) for info in infos)
        and when.libc in ("", platform.libc_ver()[0])
        and (not when.torch or all(SpecifierSet(when.torch).contains(release_of(info.torch)) for info in infos))
        and not (when.sequence and is_steady)
        and (not remedy.package or _changed_package(remedy, *infos))
    ]


def packages(base: Column, column: Column, profiled: str) -> list[Remedy]:
    """Return a remedy for each package that the two columns ask for differently, those in the profiles first."""
    if base.recipe is None or column.recipe is None:
        return []
    before, after = ({name_of(each): each for each in recipe.requirements} for recipe in (base.recipe, column.recipe))
    names = [name for name in before if after.get(name, before[name]) != before[name] and name not in _FOLLOW_TORCH]
    names.sort(key=lambda name: f"{name.replace('-', '_')}/" not in profiled)
    return [
        Remedy(f"with the base's {name}", before[name], tests=name, package=name, requirement=before[name])
        for name in names[:_MOST_PACKAGES]
    ]


class Experimenter:
    """Tries remedies on one pair, whose `gap` is a log ratio."""

    def __init__(self, plan: Plan, run: OpenRun, pair: Pair, gap: float) -> None:
        self._plan, self._run, self._pair, self._gap = plan, run, pair, gap
        self._base, self._column = run.measurer.columns(pair)
        self._infos = [run.log.columns[side] for side in pair.sides]

    def search(self, suspects: Iterable[Remedy], on_both: bool = True) -> list[Experiment]:
        """Search among these, as far as the budget and the columns allow."""
        can_try = (
            each for each in suspects if self._run.budget.left_s > 0 and (self._column.recipe or not each.package)
        )
        return search(can_try, partial(self._attempt, on_both))

    def of_compiler(self) -> list[Experiment]:
        """Find whether the gap is there with compilation off, and which of the compiler's defaults makes it."""
        run, found = self._run, self.search([COMPILATION_OFF])
        if not (found and found[0].has_helped):
            return found
        suspects = run.with_lab(self._pair, lambda lab: compiler_defaults(lab, self._pair.sides))
        found += self.search([joined(suspects)], on_both=False) if suspects else []
        versions = {info.packages.get("triton") for info in self._infos} - {None}
        return found + self.search([_TRITON] if run.device.kind == "cuda" and len(versions) == 2 else [])

    def _attempt(self, on_both: bool, remedy: Remedy) -> Experiment:
        """Measure the gap with the remedy, and the column with it against itself without."""
        remedy, changed = self._applied(remedy, on_both)
        self._plan.progress.tell(f"Experiment: {remedy.name}.")
        pair, gap = self._pair, self._gap
        base, column = map(self._run.measurer.add, changed)
        across = pair._replace(
            base=base, column=column, stage=f"experiment {pair.case.id}: {pair.column} {remedy.name}"
        )
        within = [across._replace(base=pair.column)] if column != pair.column else []
        threshold = max(pair.threshold, _CLOSED * abs(gap))

        def is_open(each: Pair) -> bool:
            seen = each.observations()
            if each.rounds and not seen:
                return False  # the remedy changed the work
            if len(seen) not in LOOKS or len(seen) >= _MOST_ROUNDS:
                return len(seen) < _MOST_ROUNDS
            if each.sides == across.sides:
                return _effect(estimate(seen), gap) == "inconclusive"
            gain = judge(seen, threshold)
            return gain.is_open and gain.interval is not None and gain.interval.centre < -threshold

        self._run.measurer.time([across, *within], is_open, threshold)
        if len(across.observations()) < LOOKS[0]:
            return remedy.tried(None, f"It could not be measured: {_cause(across)}")
        gain = judge(within[0].observations() if within else (), threshold)
        return _worded(remedy, pair.column, estimate(across.observations()), gain, gap)

    def _applied(self, remedy: Remedy, on_both: bool) -> tuple[Remedy, list[Column]]:
        """Return the remedy with its instructions, and both columns under it."""
        base, column, environments = self._base, self._column, self._plan.environments
        if not remedy.package:
            return remedy, [_with(remedy, base) if on_both else base, _with(remedy, column)]
        if remedy.requirement:
            how, both = remedy.how, [base, replace(forced(column, remedy.requirement), id=f"{column.id} {remedy.name}")]
        else:
            package = _changed_package(remedy, *self._infos)
            before, after = (info.packages[package] for info in self._infos)
            if remedy.only_newer and Version(before) < Version(after):
                how, both = f"{package}=={after} in {base.id}", [environments.pinned(base, package, after), column]
            else:
                how, both = f"{package}=={before}", [base, environments.pinned(column, package, before)]
        environments.announce([each for each in both if each not in (base, column)])
        return replace(remedy, how=how), both


def _cause(pair: Pair) -> str:
    causes = [end.message for end in pair.log.ended.values() if end.stage == pair.stage]
    causes += [pair.log.columns[side].message for side in pair.sides if pair.log.column_failed(side)]
    return causes[0] if causes else "the budget ended"


def _changed_package(remedy: Remedy, base: ColumnInfo, column: ColumnInfo) -> str:
    before, after = base.packages, column.packages
    changed = (p for p in before if re.fullmatch(remedy.package, p) and after.get(p) not in (None, before[p]))
    return next(
        (p for p in changed if not remedy.only_newer or Version(before[p]).major == Version(after[p]).major), ""
    )


def _with(remedy: Remedy, column: Column) -> Column:
    settings = {"env": column.env | remedy.env, "flags": column.flags | remedy.flags}
    return replace(column, id=f"{column.id} {remedy.name}", threads=remedy.threads or column.threads, **settings)


def _effect(left: Interval, gap: float) -> Effect:
    least, most = sorted((left.low / gap, left.high / gap))
    if most < _CLOSED:
        return "closes"
    if most < _NARROWED:
        return "narrows" if least > 0 else "inconclusive"
    return "stays" if least > 0.5 else "inconclusive"


def _worded(remedy: Remedy, column: str, left: Interval, gain: Judgement, gap: float) -> Experiment:
    effect = _effect(left, gap)
    ratio, low, high = left.ratios()
    own = gain.interval.ratios()[0] if gain.interval else None
    workaround = gain.verdict == "faster" and gap > 0 and effect in ("closes", "narrows")
    summary = f"The gap {'is unclear' if effect == 'inconclusive' else effect}."
    if own and gain.verdict == "faster":
        summary += f" {column} itself becomes {1 / own:.2f}x faster."
    elif effect in ("closes", "narrows") and gap > 0:
        summary += f" {column} itself was not shown to gain, so this is no workaround."
    return remedy.outcome(
        effect=effect,
        summary=summary,
        ratio=ratio,
        low=low,
        high=high,
        workaround=workaround,
        gain=own,
        package=remedy.package if remedy.requirement else "",
        tests=remedy.tests,
    )
