"""The one view of a finding: what changed, where, since which release, the remedy, and the next command.

The page, the terminal, Markdown and the text for PyTorch's tracker lay out the same rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from torchmatrix.analysis.index import BROKEN, Index, lead
from torchmatrix.model import units
from torchmatrix.model.answers import COUNTED, QUESTIONS, TIME, Answer
from torchmatrix.model.findings import CaseBisection, Experiment, Explanation, Findings, Step
from torchmatrix.model.results import Cell
from torchmatrix.privacy import scrub_source
from torchmatrix.questions.failure.wording import parted
from torchmatrix.report.content import commands, fix, suites
from torchmatrix.report.content.answers import Line, line_of
from torchmatrix.report.content.job_tables import explanations
from torchmatrix.report.content.places import Place, place_of

_NAMED = 4


@dataclass(frozen=True)
class Row:
    label: str
    text: str = ""
    place: Place | None = None
    code: str = ""  # to put into the program
    command: str = ""
    alone: str = ""  # in place of `text`, where the command is left out
    is_folded: bool = False  # where a format can fold


@dataclass(frozen=True)
class Change:
    """A change for the worse, in the first column that has it. Cases that change at one line share one."""

    findings: Findings
    index: Index
    answers: Sequence[Answer]  # one for each case
    place: Place | None
    explained: Explanation | None
    searched: CaseBisection | None

    @property
    def answer(self) -> Answer:
        return self.answers[0]

    @property
    def line(self) -> Line:
        return line_of(self.answer)

    @property
    def failed(self) -> Cell | None:
        cell = self.index.cells.get((self.answer.case, self.answer.column))
        return cell if cell and cell.status in BROKEN and self.answer.question == "failure" else None

    @property
    def title(self) -> str:
        cases = [each.case for each in self.answers]
        return f"{suites.got_worse(self.index, self.answer.question, cases)} in {self.answer.column}."

    @cached_property
    def rows(self) -> list[Row]:
        cases = units.listed([each.case for each in self.answers], _NAMED) if self.answers[1:] else ""
        rows = [
            Row("what", self._what()),
            Row("cases", cases),
            Row("where", self.place.role, self.place) if self.place else Row("where"),
            Row(
                "error",
                f"... {rest}" if self.failed and (rest := parted(self.failed.message)[1]) else "",
                is_folded=True,
            ),
            Row("cause", scrub_source(self._cause())),
            self._since(),
            Row("also", self._of_search if self.answer.question == TIME else ""),
            *self._remedies(),
            self._next(),
        ]
        return [each for each in rows if each.text or each.place or each.code or each.command]

    def tells(self, cell: Cell) -> bool:
        """Return whether a failed cell has nothing to add: it is this failure, in whichever column."""
        if not self.failed or _error(cell) != _error(self.failed):
            return False
        is_alike = parted(cell.message)[0] == parted(self.failed.message)[0]
        return is_alike and any(each.case == cell.case for each in self.answers)

    @property
    def _step(self) -> Step | None:
        steps = self.searched.steps if self.searched else ()
        return next((each for each in steps if each.bad == self.answer.column), None)

    @property
    def _tried(self) -> list[Experiment]:
        every = self.explained.experiments if self.explained else ()
        return [each for each in every if each.question in (self.answer.question, "")]

    def _what(self) -> str:
        if (step := self._step) and self.answer.question == TIME:
            size = units.ratio_with_interval(step) if step.high else f"at least {units.ratio(step)}"
            return f"It takes {size} as long in {step.bad} as in {step.good}."
        return self._of_search or self.line.text

    @property
    def _of_search(self) -> str:
        """All that a bisection says after its headline."""
        return self.searched.answer[len(self.searched.headline) :].strip() if self.searched else ""

    def _cause(self) -> str:
        if not (explained := self.explained):
            return ""
        if (question := self.answer.question) in explained.causes:
            return explained.causes[question]
        # Earlier releases stored the whole answer, the first of which begins with the headline.
        is_first = question == next(iter(explained.answers), question)
        return explained.answers.get(question, explained.answer)[len(explained.headline) * is_first :].strip()

    def _since(self) -> Row:
        answer, columns = self.answer, self.index.columns
        if step := self._step:
            first = f"A release after {step.good}, up to {step.bad}" if step.between or step.left_out else step.bad
            return Row("since", f"{first}. A bisection found it between {step.good} and {step.bad}.")
        own = {each.column: each for each in self.index.results.answers if _subject(each) == _subject(answer)}
        earlier, later = columns[: columns.index(answer.column)], columns[columns.index(answer.column) + 1 :]
        good = next((c for c in reversed(earlier) if c in own and own[c].status != "unchecked"), answer.base)
        still = [c for c in later if c in own and own[c].is_worse]
        gone = [c for c in later if c in own and own[c].status != "unchecked" and c not in still]
        others = "".join(f" {say} in {units.listed(c)}." for say, c in (("Also", still), ("Not", gone)) if c)
        sought = ("--for", answer.question) if answer.question in COUNTED else ()
        if not self.findings.fix and (command := commands.bisect_for(self.index, replace(answer, base=good), *sought)):
            text = f"{answer.column}, or an earlier release after {good}.{others}"
            return Row("since", f"{text} Find which:", command=command, alone=text)
        return Row("since", f"It is in {answer.column}, and not in {good}.{others}")

    def _remedies(self) -> Iterator[Row]:
        if best := min(
            (each for each in self._tried if each.workaround), key=lambda each: each.gain or 1, default=None
        ):
            where = " That was measured on the reproducer." * best.on_reproducer
            yield Row("remedy", f"{best.summary}{where}", code=best.how)
        elif self.explained:
            yield Row("remedy", "None was found." if self._tried else "None was tried.")

    def _next(self) -> Row:
        if self.findings.fix:
            return Row("next")
        step, is_helped = self._step, any(each.workaround for each in self._tried)
        is_promising = is_helped or (self.place and (not self.explained or self.answer.question == "failure"))
        if is_promising and not (step and step.fixed_in):
            whole = replace(self.answer, base=self._ends[0], column=self._ends[1]) if step else self.answer
            if command := fix.command(self.index, whole):
                return Row("next", "Have a patch written and checked:", command=command)
        if step:
            what = f"Move on to {step.fixed_in}" if step.fixed_in else f"Stay on {self._last_good} for now"
            command = commands.install(step.fixed_in or self._last_good)
            return Row("next", f"{what}:" * bool(command), command=command)
        if not self.explained:
            wanted = "the cause" if self.place else "the line, the cause"
            command = commands.explain(self.index, self.answer)
            return Row("next", f"Find {wanted} and a remedy:" * bool(command), command=command)
        if is_helped or not (command := commands.install(self.answer.base)):
            return Row("next")
        return Row("next", f"Stay on {self.answer.base} for now:", command=command)

    @property
    def _ends(self) -> tuple[str, str]:
        return self.index.columns[0], self.index.columns[-1]

    @property
    def _last_good(self) -> str:
        assert self.searched
        return self.searched.steps[0].good


def changes(findings: Findings, index: Index) -> list[Change]:
    """Return what got worse, the worst first: a failure, then a result, before any time."""
    explained = {each.case: each for each in explanations(findings)}
    searched = {each.case: each for each in findings.bisection.cases} if findings.bisection else {}
    alike: dict[object, list[tuple[Answer, Place | None, Explanation | None]]] = defaultdict(list)
    causes = {} if searched else suites.causes(findings.results)
    for answer in _worse(findings, index):
        own = explained.get(answer.case)
        own = own if own and answer.question in own.questions else None
        place = place_of(findings, index, answer, own)
        cell = index.cells.get((answer.case, answer.column))
        is_shared = place and answer.question == "failure" and not (own or searched)
        key = (answer.column, _error(cell)) if is_shared and cell and cell.status in BROKEN else _subject(answer)
        alike[causes.get((answer.case, answer.column, answer.question), key)].append((answer, place, own))
    return [
        Change(findings, index, [each[0] for each in group], *group[0][1:], searched.get(group[0][0].case))
        for group in alike.values()
    ]


def _worse(findings: Findings, index: Index) -> list[Answer]:
    """Return each case's and question's first answer that is worse. A bisection's names the pair that it found."""
    first: dict[tuple[str, str], Answer] = {}
    order = {name: at for at, name in enumerate(index.columns)}
    answers = index.results.answers
    if findings.bisection and findings.bisection.sought == "slowdown":  # its steps are confirmed, if not its ends
        answers = tuple(replace(each, status="changed", is_worse=each.question == TIME) for each in answers)
    for each in sorted((e for e in answers if e.is_worse), key=lambda e: order.get(e.column, 0)):
        first.setdefault(_subject(each), each)
    found = list(first.values())
    if bisection := findings.bisection:
        steps = {c.case: (c.steps if bisection.sought in COUNTED else c.largest_first)[:1] for c in bisection.cases}
        found = [replace(e, base=step.good, column=step.bad) for e in found for step in steps.get(e.case, ())]

    causes = suites.causes(findings.results)

    def rank(answer: Answer) -> tuple[bool, int, float]:
        slowest = lead(index.pair(answer.case, answer.column)) if answer.question == TIME else None
        within = -(slowest.ratio or 1) if slowest else causes.get((answer.case, answer.column, answer.question), -1)
        return bool(answer.accepted), QUESTIONS.index(answer.question), within

    return sorted(found, key=rank)


def _error(cell: Cell) -> tuple[object, ...]:
    """Return what tells one failure from another. Its words change from release to release."""
    return cell.status, cell.file, cell.line, cell.message.partition(":")[0]


def _subject(answer: Answer) -> tuple[str, str]:
    return answer.case, answer.question


def shown(found: Sequence[Change]) -> list[Change]:
    """Leave the slowdowns of many cases to their table, but for the worst and those that were looked into."""
    slowest = next((each for each in found if each.answer.question == TIME), None)
    return [
        each for each in found if each.answer.question != TIME or each is slowest or each.explained or each.searched
    ]
