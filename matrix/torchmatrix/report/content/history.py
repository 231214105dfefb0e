"""Words each paired ratio's history over several runs."""

from collections.abc import Sequence

from torchmatrix.analysis.history import Series
from torchmatrix.model import units
from torchmatrix.model.findings import Findings
from torchmatrix.model.results import STARTUP_PARTS
from torchmatrix.report.content.comparisons import label
from torchmatrix.report.content.table import Table

CAVEAT = "Each ratio was measured within one run. Times of different runs are never compared."


def title(found: Series) -> str:
    return f"{label(found.latest)}: {found.latest.column} against {found.latest.base}"


def dates(runs: Sequence[Findings]) -> list[str]:
    """Return the shortest labels that tell the runs apart: days, minutes, or else numbered names."""
    for length in (len("2000-01-01"), len("2000-01-01T00:00")):
        labels = [run.results.created[:length].replace("T", " ") for run in runs]
        if all(labels) and len(set(labels)) == len(runs):
            return labels
    return [f"{number}. {run.name}" for number, run in enumerate(runs, 1)]


def answer(runs: Sequence[Findings], found: Sequence[Series]) -> str:
    lasting = [each for each in found if each.latest.part not in STARTUP_PARTS]
    slower = {each.latest.case for each in lasting if (last := each.points[-1]) and last.verdict == "slower"}
    cases = units.count(len({each.latest.case for each in lasting}), "case")
    return f"{cases} over {len(runs)} runs; {len(slower)} slower in the latest."


def ratios_table(labels: Sequence[str], found: Sequence[Series]) -> Table:
    rows = [
        (
            label(each.latest),
            each.latest.base,
            each.latest.column,
            *(f"{units.ratio(point)} {point.verdict}" if point else units.MISSING for point in each.points),
        )
        for each in found
    ]
    return Table("Paired ratios by date", ("case", "base", "column", *labels), rows)


def runs_table(runs: Sequence[Findings]) -> Table:
    rows = []
    for date, run in zip(dates(runs), runs, strict=True):
        results = run.results
        failed = sum(cell.status in ("failed", "timeout") for cell in results.cells)
        failed += sum(column.status == "failed" for column in results.columns)
        state = ["complete" if results.complete else "incomplete", units.count(failed, "failure") if failed else ""]
        hosts = units.listed(sorted({case.host for case in results.cases if case.host}))
        columns = units.listed([column.id for column in results.columns])
        rows.append((date, run.name, columns, results.device, hosts, ", ".join(filter(None, state))))
    return Table("Runs", ("date", "run", "columns", "device", "hosts", "state"), rows).without_empty_columns()
