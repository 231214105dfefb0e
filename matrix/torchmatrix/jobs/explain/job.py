"""`torchmatrix explain`: finds the place and a remedy for every answer that changed."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from torchmatrix.analysis.index import CHANGED
from torchmatrix.errors import InputError
from torchmatrix.jobs.compare import matrix
from torchmatrix.jobs.explain.answer import workarounds
from torchmatrix.jobs.explain.context import differences, links
from torchmatrix.jobs.explain.gap import GapExplainer
from torchmatrix.jobs.launch import Done, OpenRun, carry_out
from torchmatrix.jobs.planning import Plan, require_target
from torchmatrix.model.answers import COUNTED, TIME
from torchmatrix.model.cases import Case
from torchmatrix.model.findings import Explanation
from torchmatrix.model.results import P99
from torchmatrix.privacy import scrubbed
from torchmatrix.questions.answering import ALL, find
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.failure import caught
from torchmatrix.questions.late import explaining as late
from torchmatrix.questions.late.closer import short_lab
from torchmatrix.questions.late.findings import is_about_a_file, is_late
from torchmatrix.questions.suites.groups import one_for_each_cause
from torchmatrix.questions.wording import did
from torchmatrix.store.folder import EXPLANATION, reproducer_file

MOST_EXPLAINED = 5
_SHARE_FOR_VERDICTS = 0.6  # of a budget; the rest is kept for the causes


def explain(plan: Plan) -> Done:
    if len(plan.columns) != 2:
        raise InputError(f"explain compares two columns, not {len(plan.columns)}; use --torch GOOD,BAD")
    require_target("explain", plan.settings)
    base, column = plan.columns

    def work(run: OpenRun, cases: list[Case]) -> None:
        with run.budget.portion(_SHARE_FOR_VERDICTS):
            run.measurer.measure(matrix(plan, run, cases, totals_suffice=True))
        pairs = [Pair(run.log, plan.settings, case, base.id, column.id) for case in cases]
        Explainer(plan, run).explain(pairs, list(filter(plan.settings.asks, COUNTED)))

    return carry_out(plan, work)


class Explainer:
    def __init__(self, plan: Plan, run: OpenRun) -> None:
        self._plan, self._run, self._gaps = plan, run, GapExplainer(plan, run)

    def explain(self, pairs: Sequence[Pair], questions: Sequence[str] = ()) -> None:
        """Write the explanations: the worst first, and an unchanged case only if there is nothing else."""
        pairs = list(map(_where_changed, pairs))
        changed = {
            each.case.id: [name for name in questions if find(ALL[name], each).status == "changed"] for each in pairs
        }
        ranked = sorted(pairs, key=lambda each: (not changed[each.case.id], *_rank(each)))
        chosen = [each for each in ranked if changed[each.case.id] or each.judged().verdict in CHANGED]
        chosen = one_for_each_cause(chosen, lambda each: [find(ALL[name], each) for name in changed[each.case.id]])
        if len(chosen) > MOST_EXPLAINED:
            self._run.log.notice(
                f"The {MOST_EXPLAINED} largest of {len(chosen)} changes were explained; choose others with -k."
            )
        chosen = chosen or [each for each in ranked if each.judged().interval][:1]
        found = [self._explanation(each, changed[each.case.id]) for each in chosen[:MOST_EXPLAINED]]
        if found:
            self._run.folder.write(EXPLANATION, scrubbed(replace(found[0], others=tuple(found[1:]))))

    def _explanation(self, pair: Pair, questions: Sequence[str]) -> Explanation:
        """Join what each question found. The first reproducer is reproducer.py, and later ones are named for theirs."""
        infos = [pair.log.columns[side] for side in pair.sides]
        whole: dict[str, Any] = {"operators": (), "differences": tuple(differences(*infos)), "links": links(*infos)}
        answers, causes, reproducers = dict[str, str](), {}, dict[str, str]()
        for name in [*questions, *[TIME] * (pair.judged().verdict in CHANGED or not questions)]:
            file = reproducer_file(name if reproducers else "")
            said, fields = self._gaps.explained(pair, file) if name == TIME else self._of_question(pair, name, file)
            said[1:1] = self._caught(pair, name) if not answers else ()
            fields["experiments"] = [replace(each, question=name) for each in fields.get("experiments", ())]
            causes[name] = fields.pop("cause", " ".join(filter(None, said[1:])))
            answers[name] = " ".join(filter(None, [*said, *workarounds(name, fields["experiments"])]))
            whole.setdefault("headline", said[0])
            if text := fields.pop("reproducer", ""):
                reproducers[name] = text
            for key, value in fields.items():
                whole[key] = (
                    (*whole.get(key, ()), *value) if isinstance(value, tuple | list) else whole.get(key) or value
                )
        if first := next(iter(reproducers), ""):
            whole |= {"reproducer": reproducers.pop(first), "reproducer_for": first, "reproducers": reproducers}
        whole |= {**pair.names(), "answer": " ".join(answers.values()), "answers": answers, "causes": causes}
        return Explanation(**whole)

    def _caught(self, pair: Pair, name: str) -> list[str]:
        """Name the errors that only one column catches. It then takes another path, which may explain any change."""
        if pair.failures or not caught.may_catch(pair):
            return []
        found = None if name == TIME else find(ALL[name], pair)

        def sentences(lab: Lab) -> list[str]:
            if not (found and is_late(found)):
                return list(caught.sentences(lab, pair, pair.steps if pair.check(pair.base).stopped else None))
            with short_lab(lab, pair, is_about_a_file(found)) as own:
                return list(caught.sentences(own, pair, None))

        return self._run.with_lab(pair, sentences) or []

    def _of_question(self, pair: Pair, name: str, file: str) -> tuple[list[str], dict[str, Any]]:
        question = ALL[name]
        self._plan.progress.tell(f"Looking for the cause in {pair.case.id}: {question.title}.")
        observed = pair.log.observed[question.name, *pair.key]
        if is_late(found := find(question, pair)):
            fields = self._run.with_lab(pair, lambda lab: late.explain(lab, question, pair, found))
        else:
            fields = self._run.with_lab(pair, lambda lab: question.explain(lab, pair, observed))
        if fields is None:
            fields = {"answer": "Its cause was not looked for: the budget ended, or a column failed."}
        said = [f"{pair.case.id} {did(question, found)} in {pair.column}.", fields.pop("answer", "")]
        if made := fields.pop("reproducer", None):
            fields["reproducer"] = made.text
            said.append(f"{file} {made.shows}")
        return said, fields


def _where_changed(pair: Pair) -> Pair:
    """Look at a server's slow requests where only those have changed."""
    slow = pair._replace(part=P99)
    return (
        slow if pair.is_server and pair.judged().verdict not in CHANGED and slow.judged().verdict in CHANGED else pair
    )


def _rank(pair: Pair) -> tuple[bool, float]:
    found = pair.judged()
    return found.verdict != "slower", -abs(found.interval.centre if found.interval else 0)
