"""Everything that the page shows about one case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torchmatrix.analysis.index import Against, Index
from torchmatrix.model import units
from torchmatrix.model.answers import TIME
from torchmatrix.model.results import FIRST, STARTUP_PARTS, TOTAL, CaseInfo, Cell, Comparison
from torchmatrix.report.content import commands
from torchmatrix.report.content.answers import Line, line_of
from torchmatrix.report.content.comparisons import part_title, verdict
from torchmatrix.report.content.figures import TABLES
from torchmatrix.report.content.table import Marked, Table
from torchmatrix.report.html.charts import release_chart
from torchmatrix.report.html.curves import answer_charts, sequence_charts
from torchmatrix.report.html.plot import Chart

# A call that synchronizes, as `.item()` does, returns late just as one that is bound by its launches.
_BOUND_BY = {"device": "the device", "launches": "launches, or its own wait"}


@dataclass(frozen=True)
class CaseView:
    info: CaseInfo
    lead: Comparison | None
    charts: Sequence[Chart]
    tables: Sequence[Table]
    sources: dict[str, str]  # by title
    commands: dict[str, str]  # by title
    answers: Sequence[Line] = ()  # among many cases, those that are not plainly the same


def case_view(index: Index, case: str, told: Collection[tuple[str, str]] = ()) -> CaseView:
    """`told` has each case and question whose evidence stands in a view of its own."""
    info, cells, leading = index.cases[case], index.cells_of(case), index.leads[case]
    if index.results.job == "bisect":
        charts, tables, leading = list[Chart](), list[Table](), None
    else:
        parts = dict.fromkeys([TOTAL, leading.part if leading else TOTAL])
        charts = [chart for part in parts if (chart := release_chart(index, case, part))]
        tables = _part_tables(index, case)
    sources = {"Source": info.source} | {part.name: part.source for cell in cells for part in cell.parts}
    offered = {"Run it again": commands.rerun(index, case)}
    if leading and leading.verdict == "slower":
        offered["Find the release"] = commands.bisect_for(index, leading)
    own = (each for each in index.results.answers if each.case == case and each.is_asked and len(index.cases) > 1)
    own = (each for each in own if each.status != "unchecked" or each.blocks)  # a skip is told once, among the notices
    answers = [
        each for each in own if each.question != TIME and each.status != "same" and index.results.job != "bisect"
    ]
    drawn = (each for each in index.results.curves if each.case == case and (case, each.question) not in told)
    figures = [tabled(index, case) for question, tabled in TABLES.items() if (case, question) not in told]
    return CaseView(
        info,
        leading,
        [*charts, *sequence_charts(cells), *answer_charts(drawn)],
        [table for table in (*tables, *figures, _launches_table(cells)) if table],
        {title: source for title, source in sources.items() if source},
        {title: command for title, command in offered.items() if command},
        [line_of(each)._replace(title=f"{each.column} {line_of(each).title}") for each in answers],
    )


def _part_tables(index: Index, case: str) -> list[Table]:
    cells = index.cells_of(case)
    names = [TOTAL, *(part.name for cell in cells for part in cell.parts)]
    names += [each.part for each in index.comparisons[case]]
    names += [FIRST for cell in cells if cell.first_s is not None]
    if not any(cell.seconds for cell in cells):
        return []
    return [_part_table(index, case, part) for part in sorted(dict.fromkeys(names), key=STARTUP_PARTS.__contains__)]


def _part_table(index: Index, case: str, part: str) -> Table:
    rows = []
    for cell in index.cells_of(case):
        if (cell.status != "ok" and part != TOTAL) or (cell.status == "ok" and not cell.seconds):
            continue
        paired_s = index.paired_seconds(case, cell.column, part)
        time = units.seconds(paired_s) if cell.status == "ok" else Marked(cell.status)
        baseline = _comparison(index, cell, part, "baseline")
        previous = _comparison(index, cell, part, "previous") if len(index.columns) > 2 else None
        checked = ("", "") if baseline is None or part != TOTAL else (_result(baseline), str(baseline.rounds or ""))
        rows.append((cell.column, time, *_judged(baseline), *_judged(previous), *checked))
    headers = ("column", "time", "against baseline", "verdict", "against previous", "verdict", "result", "rounds")
    return Table(
        index.cases[case].titles.get(part) or part_title(index, case, part), headers, rows, (1, 7)
    ).without_empty_columns()


def _comparison(index: Index, cell: Cell, part: str, against: Against) -> Comparison | None:
    return next((each for each in index.pair(cell.case, cell.column, against) if each.part == part), None)


def _judged(comparison: Comparison | None) -> tuple[str, str]:
    return (units.ratio_with_interval(comparison), verdict(comparison)) if comparison else ("", "")


def _result(comparison: Comparison) -> str:
    # A changed result is described among the case's notices already.
    if comparison.output == "different" or not comparison.output_note:
        return Marked(comparison.output)
    return f"{comparison.output}: {comparison.output_note}"


def _launches_table(cells: Sequence[Cell]) -> Table:
    """Without a device to wait for, a call returns when it is done, and there is no row."""
    rows = [(cell.column, units.seconds(cell.returned_s), _BOUND_BY[cell.bound]) for cell in cells if cell.bound]
    return Table("Launches", ("column", "returns after", "bound by"), rows, (1,))
