"""Words what a bisection found for one case."""

from collections.abc import Iterator
from typing import Any

from torchmatrix.analysis import likeness
from torchmatrix.analysis.pair import Pair
from torchmatrix.jobs.bisect.answers import AnswerChange
from torchmatrix.jobs.bisect.probing import Prober
from torchmatrix.jobs.bisect.times import TimeChange
from torchmatrix.model.findings import CaseBisection, Step
from torchmatrix.model.results import P50, P99
from torchmatrix.model.units import listed, ratio
from torchmatrix.questions.answering import find
from torchmatrix.questions.base import Question
from torchmatrix.questions.failure.facts import Runs
from torchmatrix.questions.result import of_first_runs
from torchmatrix.questions.wording import did, summary
from torchmatrix.stats.search import Answer

# By what is sought: what happened, the word before the other release, and the opposite.
_WORDS = {
    "slowdown": ("slower", "than", "faster"),
    "speedup": ("faster", "than", "slower"),
    "cliff": ("as steep at its cliff", "as", "flatter"),
}
_WORTH_SAYING = 0.25  # a share that the steps leave unexplained


def sentences(prober: Prober, answer: Answer, found: CaseBisection, searched_on: str) -> Iterator[str]:
    """Yield the answer. `searched_on` is the operator whose call stood in for the program, if one did."""
    change, ends = prober.change, prober.ends
    if found.whole is None:
        yield "The two ends could not be compared."
        yield from (f"{each.version}: {each.message.rstrip('.')}." for each in found.probes if each.message)
    if isinstance(change, AnswerChange):
        yield from _of_answer(change.question, ends, found) if found.whole else ()
    elif change.obstacle:
        yield _obstacle(change, ends)
    elif found.whole:
        yield from _of_time(ends, answer, found, found.whole, prober.is_spent())
        yield from [f"That is its {change.part}."] * (change.part in (P50, P99))
    if isinstance(change, TimeChange) and found.outcome == "no-change" and of_first_runs(ends).is_worse:
        yield "Their results differ, though; --for result finds where."
    if unresolved := [f"{prober.ids[low]} and {prober.ids[high]}" for low, high in answer.unresolved]:
        yield f"A change may lie between {', and between '.join(unresolved)}, unconfirmed."
    if prober.is_spent() and found.outcome not in ("no-change", "gradual"):
        yield "The budget ended the search."
    if searched_on:
        yield f"The releases were searched on its call of {searched_on}, and this pair was confirmed on the program."
    yield from _advice(ends, found)


def behind_another(step: Step, error: str) -> str:
    return f"With the earlier lines mended, it fails since {_when(step)} at {error.rstrip('.')}."


def _when(step: Step) -> str:
    return f"a release after {step.good}, up to {step.bad}" if step.between else step.bad


def _of_answer(question: Question[Any], ends: Pair, found: CaseBisection) -> Iterator[str]:
    of_ends = find(question, ends)
    if found.outcome == "no-change":
        yield f"{found.case} is no worse in {ends.column} than in {ends.base} ({question.title})."
    elif not found.steps:
        yield f"{found.case} {did(question, of_ends)} in {ends.column}, but in no single release by itself."
    if not found.steps:
        yield summary(question, ends, of_ends)
    for step in found.steps:
        own = find(question, pair := ends._replace(base=step.good, column=step.bad))
        when = _when(step)
        if question.name == "failure" and len(pair.failures) == 2:  # the good one fails too, but further on
            yield f"Since {when}, {found.case} also fails earlier than {step.good} does."
            yield question.summary(pair, Runs(None, pair.failures[1]))
            continue
        yield f"Since {when}, {found.case} {did(question, own)}, compared with {step.good}."
        yield summary(question, pair, question.briefly(own))
        hidden: dict[str, list[str]] = {}
        for probe in (each for each in found.probes if each.version in step.between):
            hidden.setdefault(probe.message.rstrip("."), []).append(probe.version)
        yield from (f"{listed(versions)} could not be checked: {why}." for why, versions in hidden.items())


def _of_time(ends: Pair, answer: Answer, found: CaseBisection, whole: Step, is_spent: bool) -> Iterator[str]:
    sought, (good, bad) = ends.settings.sought, ends.sides
    _, than, opposite = _WORDS[sought]
    if found.outcome in ("found", "range"):
        yield from (_step_sentence(step, sought) for step in found.largest_first)
        if 1 - sum(step.share or 1 for step in found.steps) > _WORTH_SAYING and not answer.unresolved:
            yield "The rest is spread over other releases."
    elif found.outcome == "no-change":
        how = f"{opposite} than" if answer.opposite else "the same as"
        yield f"No {sought}: {bad} is {how} {good}, {_ratio(whole)}."
        yield f"To find a change that was later undone, scan the range: run --torch {good}..{bad}."
    elif found.outcome == "gradual":
        yield f"{bad} is {_size(whole, sought)} {than} {good}, but no single release stands out: the change is gradual."
    elif answer.unresolved or len(found.probes) > 2:
        yield f"{bad} is {_size(whole, sought)} {than} {good}, but no step was confirmed."
    else:
        yield f"The ends could be proven neither different nor the same: {_ratio(whole)}."
        yield from [] if is_spent else ["Try a quieter machine, --threads 1, or a larger --threshold or --timeout."]


def _obstacle(change: TimeChange, ends: Pair) -> str:
    work = likeness.difference(ends.rounds, *ends.sides)
    return {
        "no cliff": f"{ends.column} shows no cliff.",
        "unlike work": f"They did different work: {work}. Choose a timer or `step` with --part.",
        "no part": f"It has no part {change.part!r}; it has {', '.join(change.parts())}.",
    }[change.obstacle or "no part"]


def _step_sentence(step: Step, sought: str) -> str:
    what = f"made {step.case} {_size(step, sought)}"
    share = ""
    if step.share:
        share = ": all of the change" if step.share > 0.95 else f": {step.share:.0%} of the whole change"
    if step.between:
        broken = ", ".join(step.between)
        return f"A release after {step.good}, up to {step.bad}, {what}{share}; {broken} could not be measured."
    return f"{step.bad} {what}, compared with {step.good}{share}."


def _size(step: Step, sought: str) -> str:
    assert step.ratio is not None
    size = f"{1 / step.ratio:.2f}x" if sought == "speedup" else ratio(step)
    bound = "at least " if step.low is None or step.high is None else ""
    return f"{bound}{size} {_WORDS[sought][0]}"


def _ratio(step: Step) -> str:
    interval = f" ({step.low:.2f} to {step.high:.2f})" if step.low and step.high else ""
    return f"ratio {step.ratio:.2f}{interval}" if step.ratio else "no ratio"


def _advice(ends: Pair, found: CaseBisection) -> Iterator[str]:
    steps = found.steps
    yield from (
        f"--among left out {listed(each.left_out)}, any of which may be the first." for each in steps if each.left_out
    )
    yield from (f"{step.fixed_in} fixes what {step.bad} did." for step in steps if step.fixed_in)
    if steps and ends.settings.sought == "slowdown":
        for step in [step for step in steps if step.still_in and not step.fixed_in][-1:]:
            yield f"It is still in {listed(step.still_in)}."
        yield f"The last good release to pin is {steps[0].good}."
        if not ends.settings.find_fix and not all(step.fixed_in for step in steps):
            yield "--find-fix downloads later releases to look for a fix."
