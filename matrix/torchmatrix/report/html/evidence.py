"""The charts and tables that stand under a finding."""

from collections.abc import Iterator

from torchmatrix.model.answers import TIME, TOLERANCE, Curves, Divergence
from torchmatrix.portable.compared import PROGRAM
from torchmatrix.questions.result.wording import percent
from torchmatrix.report.content.changes import Change
from torchmatrix.report.content.figures import TABLES, time_table
from torchmatrix.report.content.places import divergences_of
from torchmatrix.report.content.table import Marked, Table
from torchmatrix.report.html.curves import ODDITIES, answer_charts, layer_name
from torchmatrix.report.html.plot import Chart

_LAYERS_SHOWN = 6


def evidence(change: Change) -> Iterator[Chart | Table]:
    answer, results = change.answer, change.index.results
    own = [each for each in results.curves if (each.case, each.question) == (answer.case, answer.question)]
    own = [each for each in own if answer.column in each.series or change.searched]
    first = next(iter(divergences_of(results, answer)), None)
    yield from answer_charts((each for each in own if not each.labels or each.labels[_LAYERS_SHOWN:]), first)
    yield from (_layers(each, first) for each in own if each.has_errors and each.labels)
    if (tabled := TABLES.get(answer.question)) and (table := tabled(change.index, answer.case)):
        yield table
    if answer.question == TIME and not change.searched and (table := time_table(change.index, answer)):
        yield table


def _layers(drawn: Curves, found: Divergence | None) -> Table:
    errors = next(iter(drawn.series.values()))
    every = list(zip(drawn.labels, errors, drawn.series[TOLERANCE], strict=True))
    worst = sorted(every, key=lambda each: -each[1] / (each[2] or 1))[:_LAYERS_SHOWN]
    odd = {PROGRAM if found.module is None else found.module: ODDITIES.get(found.differs_in)} if found else {}
    rows = [
        (
            layer_name(label),
            odd.get(label) or (percent(error) if error else "none"),
            percent(tolerance),
            Marked("different", "differs") if error > tolerance else "agrees",
        )
        for label, error, tolerance in sorted(worst, key=every.index)
    ]
    title = "Each layer's error" if len(worst) == len(every) else "The layers with the largest errors"
    return Table(title, ("layer", "error", "tolerance", "verdict"), rows, (1, 2))
