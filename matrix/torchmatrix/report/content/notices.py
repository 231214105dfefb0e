"""What a table of ratios does not say: cliffs, changed results, memory, notes, skips, failures and warnings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchmatrix.analysis.index import BROKEN, Index
from torchmatrix.model import units
from torchmatrix.model.results import STARTUP_PARTS, TOTAL, Cell, Cliff, Comparison
from torchmatrix.questions.base import place
from torchmatrix.questions.failure.wording import first_sentence, parted
from torchmatrix.report.content import late_code, programs, suites
from torchmatrix.report.content.changes import Change
from torchmatrix.report.content.environments import unshared
from torchmatrix.report.content.headline import story
from torchmatrix.report.content.text import printable

_BELIEVABLE = 5  # times what was spent: a forecast beyond that rests on too few rounds
_MEMORY = {
    "host": "peak host memory",
    "allocated": "peak allocated GPU memory",
    "reserved": "peak reserved GPU memory",
    "growth": "memory growth",
}


@dataclass(frozen=True)
class Notice:
    text: str
    case: str = ""
    log: str = ""
    traceback: str = ""
    rest: str = ""  # of a long error
    joint: str = ": "  # a space where the text goes on from the case's id, as "in 2.4.0: ..." does

    @property
    def sentence(self) -> str:
        return (self.case + self.joint) * bool(self.case) + self.text + f" {self.rest}" * bool(self.rest)

    def __str__(self) -> str:
        return f"{self.sentence} (log: {self.log})" if self.log else self.sentence


@dataclass(frozen=True)
class Topic:
    key: str
    title: str
    notices: tuple[Notice, ...]


def topics(index: Index, told: Sequence[Change] = ()) -> list[Topic]:
    """Return those that have something to say, the most pressing last, where a terminal leaves them in view.

    A failure that is `told` in a view of its own is left out.
    """
    ungrouped, groups = (
        suites.without_grouped(index),
        suites.untold(index.results, [a for c in told for a in c.answers]),
    )
    found = (
        ("stories", "From column to column", _stories(index)),
        ("cliffs", "Cliffs", _cliffs(index)),
        ("results", "Changed results", _changed_results(index)),
        ("warned", "New warnings", _new_warnings(ungrouped)),
        ("compiles", "Compilation", _compilation(index)),
        ("memory", "Memory", _memory(index)),
        ("coverage", "Lines that were run", _by_text(late_code.coverage(index.results))),
        (
            "saved",
            "Saved files",
            (Notice(text, case, rest=rest) for case, text, rest in late_code.saved_files(index.results)),
        ),
        ("accepted", "Accepted regressions", _accepted(index)),
        ("notes", "Notes", _notes(index)),
        ("skips", "Skipped", _skips(index)),
        ("tests", "Tests, by cause", (Notice(each.summary) for each in groups)),
        ("failures", "Failures", _failures(ungrouped, told)),
        ("warnings", "Warnings", _warnings(index)),
    )
    return [Topic(key, title, notices) for key, title, each in found if (notices := tuple(dict.fromkeys(each)))]


def _by_text(said: Iterable[tuple[str, str, str]]) -> Iterator[Notice]:
    """Yield one notice for all the columns in which a case has the same thing to say."""
    columns: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for case, column, text in said:
        columns[case, text][column] = None
    for (case, text), names in columns.items():
        yield Notice(f"in {units.listed(list(names))}: {text}", case, joint=" ")


def _stories(index: Index) -> Iterator[Notice]:
    if index.has_previous():
        yield from (Notice(told, case) for case in index.ranked_cases() if (told := story(index, case)))


def _cliffs(index: Index) -> Iterator[Notice]:
    for case in index.cases:
        curves: dict[str, dict[str, Cliff | None]] = defaultdict(dict)
        for cell in index.cells_of(case):
            if cell.status == "ok" and not cell.cliff_unknown:
                curves[TOTAL][cell.column] = cell.cliff
                for part in cell.parts:
                    curves[part.name][cell.column] = part.cliff
        for name, cliffs in curves.items():
            if any(cliffs.values()) and (name == TOTAL or cliffs != curves[TOTAL]):
                yield Notice(_cliff_sentence(cliffs) + ("" if name == TOTAL else f" ({name})"), case)


def _cliff_sentence(cliffs: dict[str, Cliff | None]) -> str:
    clauses = [
        f"{column} becomes {units.factor(cliff.ratio)} slower from step {cliff.step + 1}"
        for column, cliff in cliffs.items()
        if cliff
    ]
    if level := [column for column, cliff in cliffs.items() if cliff is None]:
        clauses.append(f"{units.listed(level)} {'does' if len(level) == 1 else 'do'} not")
    return "; ".join(clauses)


def _changed_results(index: Index) -> Iterator[Notice]:
    for case, comparisons in index.comparisons.items():
        changed = [each for each in comparisons if each.output == "different"]
        # Adjacent columns name the release that changed it; all later ones merely differ from the baseline too.
        adjacent = [each for each in changed if each.against != "baseline"]
        yield from _by_text((case, each.column, _difference(each)) for each in adjacent or changed)


def _difference(comparison: Comparison) -> str:
    return f"the result differs from that of {comparison.base}. {comparison.output_note}".strip()


def _new_warnings(index: Index) -> Iterator[Notice]:
    return _by_text(
        (each.case, each.column, f"{place(each.file, each.line)}: {each.category}: {first_sentence(each.message)}")
        for each in index.results.new_warnings
    )


def _compilation(index: Index) -> Iterator[Notice]:
    said = []
    for each in index.results.compiles:
        texts = [f"{units.count(each.eager_frames, 'frame')} fell back to eager."] * bool(each.eager_frames)
        texts += [f"a graph break at {place(one.file, one.line)}: {one.reason}" for one in each.breaks]
        texts += [
            f"{units.count(one.count, 'recompile')} at {place(one.file, one.line)}: {one.guard}"
            for one in each.recompiles
        ]
        said += [(each.case, each.column, text) for text in texts]
    return _by_text(said)


def _memory(index: Index) -> Iterator[Notice]:
    for each in index.results.memory:
        if each.verdict in ("more", "less"):
            a_step = " a step" * (each.kind == "growth" and index.cases[each.case].kind != "sequence")
            sizes = f"{units.size(each.column_bytes)}{a_step} against {units.size(each.base_bytes)} in {each.base}"
            yield Notice(f"{each.column} has {each.verdict} {_MEMORY[each.kind]}: {sizes}", each.case)


def _accepted(index: Index) -> Iterator[Notice]:
    return _by_text(
        (each.case, each.column, each.accepted)
        for each in index.results.comparisons
        if each.accepted and (each.verdict == "slower" or each.output == "different")
    )


def _notes(index: Index) -> Iterator[Notice]:
    for case in index.cases:
        if index.results.job != "bisect" and (base := index.base_of(case)) != index.columns[0]:
            yield Notice(f"compared against {base}, since it has no time in {index.columns[0]}.", case)
        yield from (Notice(text, case) for text in programs.remarks(index.cases[case], index.cells_of(case)))
        yield from _by_text((case, column, text) for column, text in _case_notes(index, case))


def _case_notes(index: Index, case: str) -> Iterator[tuple[str, str]]:
    for cell in index.cells_of(case):
        yield from ((cell.column, note) for note in cell.notes)
        if cell.cliff_unknown:
            yield cell.column, "Too few rounds were measured to look for a cliff."
        if cell.queue and cell.queue.fills_at is not None:
            yield (
                cell.column,
                f"timed without synchronizing, it seems to slow down at step {cell.queue.fills_at + 1}, "
                "where the launch "
                "queue fills. That is an artefact of unsynchronized timing, not a slowdown.",
            )
    said = set()
    for each in index.of_case(case):
        # A case that was never reached is among the skips, and parts often repeat what the total has said.
        if each.part in STARTUP_PARTS or (each.ratio is None and each.more_s) or (each.column, each.note) in said:
            continue
        if each.aside and each.ratio is not None:
            continue
        if index.results.job == "bisect" and each.verdict == "inconclusive":
            continue  # a probe is measured only until the search knows where to go on
        said.add((each.column, each.note))
        sentences = [each.note] if each.note else []
        if each.verdict == "inconclusive" and each.more_s and each.more_s < _BELIEVABLE * index.results.measuring_s:
            sentences.append(f"About {units.duration(each.more_s)} more of measuring may decide it.")
        if sentences:
            yield each.column, ("" if each.part == TOTAL else f"({each.part}) ") + " ".join(sentences)


def _skips(index: Index) -> Iterator[Notice]:
    skipped = [cell for cell in index.results.cells if cell.status == "skipped"]
    if index.results.job == "bisect":
        # A search leaves most cells out by design, and its probes tell of the releases that it could not use.
        skipped = [cell for cell in skipped if not index.comparisons[cell.case]]
    alike: dict[str, list[str]] = defaultdict(list)
    for each in _by_text((cell.case, cell.column, cell.message or "skipped") for cell in skipped):
        alike[each.text].append(each.case)
    for text, cases in alike.items():
        yield Notice(f"{units.listed(cases, len(cases))} {text}") if cases[1:] else Notice(text, cases[0], joint=" ")


def _failures(index: Index, told: Sequence[Change]) -> Iterator[Notice]:
    failed = {column.id: column for column in index.results.columns if column.status == "failed"}
    for column in failed.values():
        yield Notice(f"Column {column.id} failed: {column.message or 'no reason was recorded'}", log=column.log)
    for cell in index.results.cells:
        if cell.status in BROKEN and cell.column not in failed and not any(each.tells(cell) for each in told):
            text = f"{'timed out' if cell.status == 'timeout' else 'failed'} in {cell.column}"
            text += f" at {cell.file}:{cell.line}" if cell.file else ""
            text += "" if cell.process is None else f" in process {cell.process}"
            start, rest = parted(cell.message)
            yield Notice(f"{text}: {start}" if start else text, cell.case, cell.log, frames(cell), rest=rest)


def frames(cell: Cell) -> str:
    """Return a traceback without its closing error, where that is long and the cell's message has all of it."""
    above, name, error = printable(cell.traceback).rpartition(f"{cell.message.partition(':')[0]}:")
    if name and parted(cell.message)[1] and " ".join(error.split()) in cell.message:
        return above.rpartition("\n")[0]
    return cell.traceback


def _warnings(index: Index) -> Iterator[Notice]:
    results = index.results
    yield from map(Notice, results.warnings)
    yield from map(Notice, unshared(results.columns))
    hosts = sorted({case.host for case in results.cases if case.host})
    if len(hosts) > 1:
        yield Notice(
            f"The cases were measured on {len(hosts)} hosts ({units.listed(hosts)}). "
            "Each ratio comes from one host; do not compare the times of different cases."
        )
    if not results.complete:
        yield Notice("The run is incomplete: it was interrupted, or shards are missing.")
