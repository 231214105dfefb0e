"""`torchmatrix explain`: finds the place and a remedy for every answer that changed."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.jobs.compare import matrix
from torchmatrix.jobs.explain.context import differences, links
from torchmatrix.jobs.explain.gap import GapExplainer
from torchmatrix.jobs.explain.subject import Subject
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, require_target
from torchmatrix.measure.lab import WorkersLab
from torchmatrix.measure.workers.generation import Workers
from torchmatrix.model.answers import COUNTED, TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Explanation
from torchmatrix.model.records import MAIN
from torchmatrix.privacy import scrubbed
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import Pair, Question
from torchmatrix.store.folder import EXPLANATION

MOST_SUBJECTS = 5
_SHARE_FOR_VERDICTS = 0.6  # of a budget; the rest is kept for the causes


def explain(plan: Plan) -> Done:
    if len(plan.columns) != 2:
        raise InputError(f"explain compares two columns, not {len(plan.columns)}; use --torch GOOD,BAD")
    require_target("explain", plan.settings)
    base, column = plan.columns

    def work(run: OpenRun, cases: list[Case]) -> None:
        with run.budget.portion(_SHARE_FOR_VERDICTS):
            run.measurer.measure(matrix(plan, run, cases, totals_suffice=True))
        subjects = [Subject(case, base, column, run.log.rounds_of(MAIN, case.id, base.id, column.id)) for case in cases]
        Explainer(plan, run).explain(subjects, list(filter(plan.settings.asks, COUNTED)))

    return carry_out(plan, work)


class Explainer:
    def __init__(self, plan: Plan, run: OpenRun) -> None:
        self._plan, self._run, self._gaps = plan, run, GapExplainer(plan, run)

    def explain(self, subjects: Sequence[Subject], questions: Sequence[str] = ()) -> None:
        """Write the explanations: the worst first, and an unchanged case only if there is nothing else."""
        changed = {each.case.id: list(self._changed(each, questions)) for each in subjects}
        ranked = sorted(subjects, key=lambda each: (not changed[each.case.id], *self._gaps.rank(each)))
        chosen = [each for each in ranked if changed[each.case.id] or self._gaps.has_gap(each)]
        if len(chosen) > MOST_SUBJECTS:
            self._run.log.notice(
                f"The {MOST_SUBJECTS} largest of {len(chosen)} changes were explained; choose others with -k."
            )
        chosen = chosen or [each for each in ranked if self._gaps.was_timed(each)][:1]
        found = [self._explanation(each, changed[each.case.id]) for each in chosen[:MOST_SUBJECTS]]
        if found:
            self._run.folder.write(EXPLANATION, scrubbed(replace(found[0], others=tuple(found[1:]))))

    def _pair(self, subject: Subject) -> Pair:
        return Pair(self._run.log, self._plan.settings, subject.case, subject.base.id, subject.column.id)

    def _changed(self, subject: Subject, questions: Sequence[str]) -> Iterator[Question]:
        return (ALL[name] for name in questions if ALL[name].is_worth_explaining(find(ALL[name], self._pair(subject))))

    def _explanation(self, subject: Subject, questions: Sequence[Question]) -> Explanation:
        parts = {question.name: self._of_question(subject, question) for question in questions}
        if self._gaps.has_gap(subject) or not questions:
            parts[TIME] = self._gaps.explained(subject)
        infos = [self._run.log.columns[side] for side in self._pair(subject).sides]
        whole: dict[str, Any] = {"operators": (), "differences": tuple(differences(*infos)), "links": links(*infos)}
        for name, value in (each for fields in parts.values() for each in fields.items()):
            whole[name] = (
                (*whole.get(name, ()), *value) if isinstance(value, tuple | list) else whole.get(name) or value
            )
        reproducers = {name: fields["reproducer"] for name, fields in parts.items() if fields.get("reproducer")}
        for name in list(reproducers)[1:]:
            parts[name]["answer"] = parts[name]["answer"].replace("reproducer.py", f"reproducer_{name}.py")
        whole.update(self._pair(subject).names())
        whole["answer"] = " ".join(fields["answer"] for fields in parts.values())
        whole["answers"] = {name: fields["answer"] for name, fields in parts.items()}
        return Explanation(**whole, reproducers=dict(list(reproducers.items())[1:]))

    def _of_question(self, subject: Subject, question: Question) -> dict[str, Any]:
        run, pair = self._run, self._pair(subject)
        self._plan.progress.tell(f"Looking for the cause in {pair.case.id}: {question.title}.")

        found = find(question, pair)

        def work(workers: Workers) -> dict[str, Any]:
            lab = WorkersLab(workers, run.log, run.budget, self._plan.progress)
            return question.explain(lab, pair, run.log.observed[question.name, pair.case.id, *pair.sides])

        fields = run.pool.with_workers([subject.base, subject.column], work)
        fields = (
            fields
            if fields is not None
            else {"answer": "Its cause was not looked for: the budget ended, or a column failed."}
        )
        said = [f"{pair.case.id} {question.did(found)} in {pair.column}.", fields.get("answer", "")]
        return fields | {"answer": " ".join(filter(None, said))}
