"""Paired measurements that turn a lead into a cause. The settings are in experiments.toml."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.measure.goals import Chosen, Stage
from torchmatrix.measure.session import Session
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column, ColumnInfo
from torchmatrix.model.findings import Experiment
from torchmatrix.model.results import TOTAL
from torchmatrix.stats import series
from torchmatrix.stats.assessment import Pair
from torchmatrix.stats.interval import Interval
from torchmatrix.stats.verdict import LOOKS, Judgement, Observation, estimate, judge

Effect = Literal["closes", "narrows", "stays", "inconclusive"]

# What is left of the gap, as a share of it on a log scale.
_CLOSED = 0.2
_NARROWED = 0.75
_MOST_ROUNDS = LOOKS[2]


class Trial(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    how: str = ""
    device: str = ""
    uses: str = ""
    threaded: bool = False
    capability: str = ""
    sequence: bool = False
    threads: int | None = None
    env: dict[str, str] = {}
    flags: dict[str, bool | str] = {}
    package: str = ""


class Evidence(NamedTuple):
    case: Case
    base: ColumnInfo
    column: ColumnInfo
    names: str  # of all that the profiles saw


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
        and (not trial.sequence or evidence.case.kind != "steady")
        and (not trial.package or _changed_package(trial, evidence))
    ]


def run_experiments(session: Session, evidence: Evidence, base: Column, column: Column, gap: float) -> list[Experiment]:
    found = []
    for trial in applicable(evidence, session.device.kind):
        if session.out_of_budget or (trial.package and column.recipe is None):
            continue
        if trial.package:
            package = _changed_package(trial, evidence)
            version = evidence.base.packages[package]
            trial = replace(trial, how=f"{package}=={version}")
            changed = [base, session.environments.pinned(column, package, version)]
            session.environments.announce(changed[1:])
        else:
            changed = [_with(trial, base), _with(trial, column)]
        session.progress.tell(f"Experiment: {trial.name}.")
        found.append(_experiment(session, evidence.case, trial, changed, column, gap))
    return found


def _changed_package(trial: Trial, evidence: Evidence) -> str:
    before, after = evidence.base.packages, evidence.column.packages
    return next((p for p in before if re.fullmatch(trial.package, p) and after.get(p) not in (None, before[p])), "")


def _with(trial: Trial, column: Column) -> Column:
    settings = {"env": column.env | trial.env, "flags": column.flags | trial.flags}
    return replace(column, id=f"{column.id} {trial.name}", threads=trial.threads or column.threads, **settings)


def _experiment(
    session: Session, case: Case, trial: Trial, changed: Sequence[Column], column: Column, gap: float
) -> Experiment:
    """The gap with the setting on both sides; and the column with it against itself without."""
    stage = f"experiment {case.id}: {column.id} {trial.name}"
    across, within = Pair(changed[0].id, changed[1].id), Pair(column.id, changed[1].id)
    threshold = max(series.log_threshold(session.settings.threshold_for(case.id)), _CLOSED * abs(gap))

    def seen(pair: Pair) -> tuple[Observation, ...]:
        return series.observe(session.ledger.rounds[stage, case.id], series.part_reading(TOTAL), *pair[:2])

    def is_open(_: str, pair: Pair) -> bool:
        rounds = seen(pair)
        if len(rounds) not in LOOKS or len(rounds) >= _MOST_ROUNDS:
            return len(rounds) < _MOST_ROUNDS
        if pair == across:
            return _effect(estimate(rounds), gap) == "inconclusive"
        gain = judge(rounds, threshold)
        return gain.is_open and gain.interval is not None and gain.interval.centre < -threshold

    columns = [changed[0], column, changed[1]]
    session.measure(Stage(stage, [case], columns, Chosen([across, within], is_open)))
    if len(seen(across)) < LOOKS[0]:
        causes = [end.message for end in session.ledger.ended.values() if end.stage == stage]
        causes += [session.ledger.columns[c.id].message for c in changed if session.ledger.column_failed(c.id)]
        summary = f"It could not be measured: {causes[0] if causes else 'the budget ended'}"
        return Experiment(name=trial.name, how=trial.how, effect="failed", summary=summary)
    return _worded(trial, column, estimate(seen(across)), judge(seen(within), threshold), gap)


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
    )
