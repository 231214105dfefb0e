"""`torchmatrix explain`: what changed between two columns. Profiles run in their own processes, after all timing."""

import contextlib
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.jobs import explanation_answer as words
from torchmatrix.jobs.compare import measure_matrix
from torchmatrix.jobs.experiments import Evidence, run_experiments
from torchmatrix.jobs.launch import Done, Plan, carry_out
from torchmatrix.jobs.reproducer import reproducer
from torchmatrix.measure.crew import Crew
from torchmatrix.measure.inspection import ask_once
from torchmatrix.measure.session import Session
from torchmatrix.measure.turns import shuffled
from torchmatrix.measure.workers import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.model.findings import Explanation, Operator
from torchmatrix.model.records import MAIN, Round
from torchmatrix.model.results import TOTAL
from torchmatrix.privacy import scrubbed
from torchmatrix.protocol import Message
from torchmatrix.stats import profiles, series
from torchmatrix.stats.verdict import Judgement, judge
from torchmatrix.store.folder import EXPLANATION, file_name

MOST_SUBJECTS = 5
_PASSES = 3
_PROFILED_S = 0.05  # of calls in each pass
_MOST_CALLS = 30  # reading a profile back is slow


class Subject(NamedTuple):
    case: Case
    base: Column
    column: Column
    rounds: Sequence[Round]  # in which the two were paired


class Tables(NamedTuple):
    operators: list[Operator]
    kernels: list[Operator]
    python: list[Operator]
    traces: tuple[str, ...]


def explain(plan: Plan) -> Done:
    if len(plan.columns) != 2:
        raise InputError(f"explain compares two columns, not {len(plan.columns)}; use --torch GOOD,BAD")
    if not (plan.settings.targets or plan.settings.select or plan.settings.tags):
        raise InputError("explain needs a TARGET: a script, a case file, file.py::function or a built-in case")
    base, column = plan.columns

    def work(session: Session, cases: list[Case]) -> None:
        measure_matrix(session, cases, plan.columns)
        ran = [case for case in cases if len(session.ledger.alive(MAIN, case.id, (base.id, column.id))) == 2]
        subjects = [Subject(c, base, column, session.ledger.shared(MAIN, c.id, base.id, column.id)) for c in ran]
        explain_subjects(session, subjects)

    return carry_out(plan, work)


def explain_subjects(session: Session, subjects: Sequence[Subject]) -> None:
    """The worst slowdown first; unchanged cases only if there is nothing else."""
    judged = [(subject, _judged(session, subject)) for subject in subjects if subject.rounds]
    judged.sort(
        key=lambda entry: (entry[1].verdict != "slower", -abs(entry[1].interval.centre if entry[1].interval else 0))
    )
    chosen = [entry for entry in judged if entry[1].verdict in ("slower", "faster")] or judged[:1]
    if len(chosen) > MOST_SUBJECTS:
        session.notice(f"The {MOST_SUBJECTS} largest of {len(chosen)} changes were explained; choose others with -k.")
    explanations = [_explain(session, *entry) for entry in chosen[:MOST_SUBJECTS]]
    if explanations:
        session.folder.write(EXPLANATION, scrubbed(replace(explanations[0], others=tuple(explanations[1:]))))


def _judged(session: Session, subject: Subject) -> Judgement:
    seen = series.observe(subject.rounds, series.part_reading(TOTAL), subject.base.id, subject.column.id)
    return judge(seen, series.log_threshold(session.settings.threshold_for(subject.case.id)))


def _explain(session: Session, subject: Subject, judgement: Judgement) -> Explanation:
    case, base, column, rounds = subject
    assert judgement.interval is not None
    ratio, low, high = judgement.interval.ratios()
    base_s = median(series.levels(rounds, TOTAL, base.id))
    session.progress.tell(f"Profiling {case.id} in {base.id} and {column.id}.")
    tables = _profile(session, subject, base_s * max(1, ratio))
    changed = judgement.verdict in ("slower", "faster")
    shares = profiles.shares(base_s * (ratio - 1), *tables[:3]) if changed and any(tables[:3]) else None
    infos = session.ledger.columns[base.id], session.ledger.columns[column.id]
    evidence = Evidence(case, *infos, " ".join(row.name for table in tables[:3] for row in table))
    wanted = changed and session.settings.experiments
    experiments = run_experiments(session, evidence, base, column, judgement.interval.centre) if wanted else []
    explanation = Explanation(
        case=case.id,
        base=base.id,
        column=column.id,
        verdict=judgement.verdict,
        ratio=ratio,
        low=low,
        high=high,
        base_s=base_s,
        column_s=base_s * ratio,
        operators=tuple(tables.operators[: profiles.MOST_ROWS]),
        kernels=tuple(tables.kernels[: profiles.MOST_ROWS]),
        python=tuple(tables.python[: profiles.MOST_ROWS]),
        operator_share=shares.operators if shares else None,
        python_share=shares.python if shares else None,
        unexplained_share=shares.unexplained if shares else None,
        differences=tuple(words.differences(*infos)),
        links=words.links(*infos),
        experiments=tuple(experiments),
        traces=tables.traces,
        reproducer=reproducer(case, session.device.kind, column.threads, session.settings.args),
    )
    return replace(explanation, answer=words.answer(explanation), leads=tuple(words.leads(explanation)))


def _profile(session: Session, subject: Subject, call_s: float) -> Tables:
    case, sides = subject.case, [subject.base.id, subject.column.id]
    task = {"do": "script" if case.kind == "script" else "profile"}
    task_calls = {"calls": max(1, min(_MOST_CALLS, round(_PROFILED_S / call_s)))}
    traces = {side: session.folder.path / "traces" / f"{file_name(case.id)}-{file_name(side)}.json" for side in sides}
    traces[sides[0]].parent.mkdir(exist_ok=True)

    def passes(crew: Crew) -> tuple[dict[str, list[Message]], list[Message]]:
        def profile(side: str, **options: str) -> Message:
            return ask_once(crew, side, task | task_calls | options, case)

        traced = [profile(side, profiler="operators", trace=str(traces[side].absolute())) for side in sides]
        found: dict[str, list[Message]] = {side: [] for side in sides}
        for side in (side for _ in range(_PASSES) for side in shuffled(sides)):
            found[side].append(profile(side, profiler="operators") | profile(side, profiler="python"))
        return found, traced

    try:
        profiled = session.with_crew([subject.base, subject.column], passes)
    except CellEnded as ended:
        session.notice(f"{case.id} could not be profiled: {ended.message}")
        profiled = None
    if profiled is None:
        with contextlib.suppress(OSError):
            traces[sides[0]].parent.rmdir()
        return Tables([], [], [], ())
    found, traced = profiled

    def table(name: str) -> list[Operator]:
        shapes = traced[0].get(name, {}) | traced[1].get(name, {})
        before, after = ([reply[name] for reply in found[side]] for side in sides)
        return profiles.changes(before, after, shapes)

    saved = tuple(session.folder.relative(path) for path in traces.values() if path.exists())
    return Tables(table("operators"), table("kernels"), table("python"), saved)
