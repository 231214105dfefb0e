"""Turns a sweep's log into its findings."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from torchmatrix.analysis.sweep.suspects import Suspects
from torchmatrix.analysis.sweep.totals import Totals
from torchmatrix.config.rerun import rerun_flags
from torchmatrix.config.settings import Settings
from torchmatrix.model.cases import Case
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.sweep import Sweep, SweepFinding, Trouble
from torchmatrix.stats.sharding import share


def swept_cases(log: RunLog, settings: Settings, device: str) -> list[Case]:
    """Return the cases that this folder measures: the program's calls, or its share of the table."""
    cases = (log.calls.cases if log.calls else ()) if settings.like else share(log.cases, settings.shard)
    return [case for case in cases if not case.devices or device.partition(":")[0] in case.devices]


def sweep_of(log: RunLog, settings: Settings, columns: Sequence[str], device: str) -> Sweep:
    cases = swept_cases(log, settings, device)
    suspects = Suspects(log, columns, settings.threshold_for, settings.shards)
    standings = [suspects.standing(each) for pair in suspects.pairs for each in suspects.of_pair(cases, *pair)]
    findings = sorted((each.finding for each in standings if each.finding), key=_worst_first)
    screens = {case.id: [suspects.screen(case, *pair) for pair in suspects.pairs] for case in cases}
    screened = [case for case in cases if any(each and each.base_s for each in screens[case.id])]
    reached = {case for case, each in screens.items() if each and all(each)}
    counts = Counter(
        (c.function, (each.base, each.column)) for c in cases for each in screens[c.id] if each and each.base_s
    )
    operators = sorted({case.function for case in screened})
    totals = Totals(log, suspects)
    return Sweep(
        screened=len(screened),
        findings=tuple(replace(f, accepted=settings.acceptance(f.case, f.bad, f.ratio)) for f in findings),
        pairs=tuple(suspects.pairs),
        operators={name: tuple(counts[name, pair] for pair in suspects.pairs) for name in operators},
        lacking=len(reached - {case.id for case in screened}),
        unreached=len(cases) - len(reached),
        suspects=len(standings),
        undecided=sum(each.undecided for each in standings),
        troubles=tuple(_troubles(log, findings)),
        like=settings.like or "",
        totals=tuple(totals.totals()),
        in_totals=len(totals.calls),
        options=tuple(rerun_flags(_for_statements(settings, device))),
        selection=(
            *(("--like", settings.like) if settings.like else ()),
            *(word for text in settings.select for word in ("-k", text)),
            *(word for tag in settings.tags for word in ("--tag", tag)),
        ),
    )


def _for_statements(settings: Settings, device: str) -> Settings:
    """Return the settings that make the columns, without those of the sweep or its program."""
    kept = ("threads", "sources", "requirements", "vary", "project", "extras", "groups")
    devices = settings.devices if settings.devices == ("auto",) else (device,)
    return Settings(devices=devices, **{name: getattr(settings, name) for name in kept})


def _worst_first(finding: SweepFinding) -> tuple[float, str]:
    return -(finding.ratio or 0), finding.case


def _troubles(log: RunLog, findings: Sequence[SweepFinding]) -> list[Trouble]:
    known = {(each.case, each.bad) for each in findings if each.kind == "fails"}
    found = {
        (each.case, column): Trouble(each.case, column, error)
        for rounds in log.swept.values()
        for each in rounds
        if each.crashed
        for column, error in ((each.base, each.base_error), (each.column, each.error))
        if error and (each.case, column) not in known
    }
    return list(found.values())
