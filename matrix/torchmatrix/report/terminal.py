"""The report in a terminal. Lines are never cut or folded, so that a case's id or a log's path can be copied."""

from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from torchmatrix.model import units
from torchmatrix.model.findings import Findings
from torchmatrix.privacy import scrubbed
from torchmatrix.report.content.answers import TITLE_WIDTH, Line
from torchmatrix.report.content.changes import Change, Row
from torchmatrix.report.content.figures import compile_table
from torchmatrix.report.content.notices import Notice
from torchmatrix.report.content.run_tables import CONFIDENCE, is_cut
from torchmatrix.report.content.summary import Summary, summary
from torchmatrix.report.content.table import Block, Marked, Table
from torchmatrix.report.content.text import one_line, printable

_GAP = "  "
_COUNTED = (
    "stories",
    "warned",
    "compiles",
    "memory",
    "coverage",
    "saved",
    "notes",
    "skips",
)  # beside many cases, unless they are few
_FEW = 2
_MOST_CHANGES = 3
_STYLES = {"slower": "bold red", "faster": "blue", "inconclusive": "yellow", "misleading": "bold red"}
_ANSWER_STYLES = {"worse": "bold red", "better": "blue", "same": "green", "unchecked": "yellow"}
_ASCII = str.maketrans("µ▲▼", "u^v")
_TITLE_STYLES = {"failures": "bold red", "warnings": "bold yellow"}
# However narrow the terminal, a name this short stays on its row.
_SHORT_NAME = 12
_LONGEST_FIGURE = 20


def show(findings: Findings, console: Console, verbose: bool = False) -> None:
    findings = scrubbed(findings)
    for line in _lines(findings, console.width, verbose):
        # One character for one, so that styles stay in place on a terminal that lacks some of them.
        plain = line.plain if console.encoding.startswith("utf") else line.plain.translate(_ASCII)
        line.plain = plain.encode(console.encoding, "replace").decode(console.encoding)
        console.print(line, soft_wrap=True)


def _lines(findings: Findings, width: int, verbose: bool) -> Iterator[Text]:
    said = summary(findings, nested=True, brief=not verbose)
    is_brief = is_cut(said.index, not verbose)
    counted = [topic for topic in said.topics if is_brief and topic.key in _COUNTED and len(topic.notices) > _FEW]
    compiled = [compile_table(said.index, case) for case in said.index.cases if verbose]
    for block in filter(None, (*said.blocks, *compiled)):
        yield from _block(block, width)
        yield Text()
    # With one case the answers say all of that again.
    is_alone = len(said.index.cases) == 1 and bool(said.sign_offs or findings.bisection) and not verbose
    failed = [each for topic in said.topics if topic.key == "failures" for each in topic.notices]
    is_told = (
        is_alone
        and all(each.case for each in failed)
        and any(each.question == "failure" and each.is_asked for each in findings.results.answers)
    )
    is_told &= not any(each.rest for each in failed)
    repeated = ("results", "compiles", "memory", *["failures"] * is_told) if is_alone else ()
    repeated += ("skips",) * (not verbose and any(each.skipped for each in said.sign_offs))
    for topic in (topic for topic in said.topics if topic not in counted and topic.key not in repeated):
        yield Text(topic.title, _TITLE_STYLES.get(topic.key, "bold"))
        for notice in topic.notices:
            yield from _notice(notice)
        yield Text()
    if is_brief:
        rest = [f"{topic.title.lower()} ({len(topic.notices)})" for topic in counted]
        yield Text(f"--verbose and the report also have: {', '.join(['every case', *rest])}.", "dim")
    if any(each.low for each in findings.results.comparisons):
        yield Text(CONFIDENCE, "dim")
    for each in said.sign_offs:
        yield Text(one_line(each.heading), "bold")
        yield from (_answer(line) for line in each.lines)
        yield from (Text(f"{_GAP}{'skipped':{TITLE_WIDTH}} {one_line(text)}", "dim") for text in each.skipped)
        yield Text()
    answer = said.headline
    headline = Text.assemble((one_line(answer.answer), "bold"), *(f" {one_line(each)}" for each in answer.details))
    if len(said.changes) == 1 == len(said.index.cases):
        yield from (headline, *_change(said.changes[0], said))
    else:
        listed = said.changes if verbose else said.changes[:_MOST_CHANGES]
        for change in listed:
            yield from (Text(one_line(change.title), "bold"), *_change(change, said), Text())
        if left := len(said.changes) - len(listed):
            yield Text(f"--verbose and the report have {units.count(left, 'more finding')}.", "dim")
        yield headline
    yield from (Text(f"Log, in the run folder: {one_line(each.log)}", "dim") for each in failed if is_told and each.log)
    if findings.explanation and not verbose:
        yield Text("--verbose and the report have the tables.", "dim")


def _change(change: Change, said: Summary) -> Iterator[Text]:
    is_answered = len(said.index.cases) == 1 and bool(said.sign_offs)  # its answer's line has just said what changed
    yield from (line for row in change.rows if not (is_answered and row.label == "what") for line in _lines_of(row))
    if change.failed and change.failed.log:
        yield _labelled("log", Text(f"{one_line(change.failed.log)}, in the run folder", "dim"))


def _lines_of(row: Row) -> Iterator[Text]:
    lines = [Text(one_line(row.code), "bold")] * bool(row.code)
    if said := ", ".join(filter(None, [str(row.place or ""), row.text])):
        lines.append(Text(one_line(said)))
    for number, code in row.place.numbered if row.place else ():
        lines.append(Text.assemble((f"{number} | ", "dim"), printable(code)))
    lines += [Text(one_line(row.command), "cyan")] * bool(row.command)
    yield from (_labelled("" if at else row.label, line) for at, line in enumerate(lines))


def _labelled(label: str, text: Text) -> Text:
    return Text.assemble((f"{_GAP}{label:{TITLE_WIDTH}} ", "dim"), text)


def _answer(line: Line) -> Text:
    title = f"{line.title:{TITLE_WIDTH}} "
    page = (f" [{line.page}]" if line.page else "", "dim")
    text = f": {one_line(line.text)}" * bool(line.text)
    return Text.assemble(_GAP + title, (line.mark, _ANSWER_STYLES[line.style]), text, page)


def _notice(notice: Notice) -> Iterator[Text]:
    yield Text(_GAP + printable(notice.sentence).strip().replace("\n", "\n" + _GAP * 2))
    if notice.log:
        yield Text(f"{_GAP * 2}log, in the run folder: {one_line(notice.log)}", "dim")


def _block(block: Block, width: int) -> Iterator[Text]:
    if block.title:
        yield Text(one_line(block.title), "bold")
    if isinstance(block, Table):
        yield from _table(block, width)
    else:
        yield from (Text(_GAP + one_line(item)) for item in block.items)


def _table(table: Table, width: int) -> Iterator[Text]:
    rows = [[_cell(cell) for cell in row] for row in (table.headers, *table.rows)]
    widths = [max(cell.cell_len for cell in cells) for cells in zip(*rows, strict=True)]
    # A name too long for what the figures leave gets a line of its own. Free text may overhang instead.
    measured = [each for position, each in enumerate(widths) if position and each <= _LONGEST_FIGURE]
    widths[0] = min(widths[0], max(_SHORT_NAME, width - sum(measured) - len(_GAP) * len(measured)))
    for position, row in enumerate(rows):
        style = "" if position else "dim"
        if row[0].cell_len > widths[0]:
            yield Text(row[0].plain, style)
            row[0] = Text()
        yield _row(row, widths, table, style)


def _cell(text: str) -> Text:
    return Text(one_line(text), _STYLES.get(text.mark, "") if isinstance(text, Marked) else "")


def _row(cells: Sequence[Text], widths: Sequence[int], table: Table, style: str) -> Text:
    for position, (cell, width) in enumerate(zip(cells, widths, strict=True)):
        cell.align("right" if position in table.numeric else "left", width)
    line = Text(_GAP, style).join(cells)
    line.rstrip()
    return line
