"""Words where a gap lies: the module, the line and the call, as sentences and as tables."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from torchmatrix.analysis.places import NOTABLE_SHARE
from torchmatrix.model import units
from torchmatrix.model.findings import Call, Explanation, LineTime, ModuleTime
from torchmatrix.portable.names import OUTSIDE
from torchmatrix.report.content.table import Table

_SHOWN = 5
_WORTH_A_ROW = 0.005  # of the gap
_SPREAD = 2  # like layers together must carry this many times the worst one's share, to be named in its place


def causes(found: Explanation) -> list[str]:
    """Return a sentence for each place that carries a good share of the gap."""
    return [*_module(found), *_line(found), *_call(found)] if _gap_s(found) else []


def tables(found: Explanation) -> Iterator[Table]:
    if not _gap_s(found):
        return
    headers = (found.base, found.column, "change", "share")
    places = _places(found)
    rows = [(_name(each), each.type, *_figures(found, each)) for each in places]
    yield Table(
        "By module, with backward", ("module", "type", *headers), _with_rest(found, rows, places), range(2, 6), (2, 3)
    )
    rows = [(each.name, *_figures(found, each)) for each in found.types[:_SHOWN] if each.is_supported]
    yield Table("Repeated layers, by type", ("type", *headers), rows, range(1, 5), (1, 2))
    lines = [each for each in found.lines[:_SHOWN] if each.is_supported and each.line]
    rows = [(f"{each.file}:{each.line}", each.text[:60], *_figures(found, each)) for each in lines]
    yield Table("By line of your code", ("line", "code", *headers), _with_rest(found, rows, lines), range(2, 6), (2, 3))
    rows = [
        (each.operator, f"{each.count:.3g}", *_figures(found, each), each.module, each.inputs) for each in found.calls
    ]
    yield Table("Calls, replayed", ("call", "count", *headers, "module", "inputs"), rows, range(1, 6), (1, 2, 3, 6))


def bars(found: Explanation) -> list[tuple[str, str, float]]:
    """Return each place's name, its change in words, and the length of its bar in percent."""
    shares = [(each, max(0.0, each.delta_s / _gap_s(found))) for each in _places(found)] if _gap_s(found) else []
    longest = max([1.0, *(share for _, share in shares)])
    return [
        (_name(each), units.signed_seconds(each.delta_s), round(100 * share / longest, 1)) for each, share in shares
    ]


def _places(found: Explanation) -> list[ModuleTime]:
    return sorted(
        (each for each in (*found.modules, *found.areas) if each.is_supported),
        key=lambda each: -each.delta_s / _gap_s(found),
    )[:_SHOWN]


def _gap_s(found: Explanation) -> float:
    return (found.column_s or 0) - (found.base_s or 0)


def _share(found: Explanation, delta_s: float) -> str:
    return units.percent(min(1.0, delta_s / _gap_s(found)))


def _name(module: ModuleTime) -> str:
    return module.name or "the model itself"


def _module(found: Explanation) -> Iterator[str]:
    one = next((each for each in found.modules if each.is_blamed), None)
    like = next((each for each in found.types if each.is_blamed), None)
    if like and (one is None or like.delta_s / one.delta_s > _SPREAD):
        yield f"{_share(found, like.delta_s)} of the gap is in the {like.type} layers together."
    elif one:
        where = f"the module `{one.name}`" if one.name else "the model's own code"
        yield f"{_share(found, one.delta_s)} of the gap is in {where} ({one.type})."
    for area in (each for each in found.areas if each.is_blamed):
        yield f"{_share(found, area.delta_s)} of the gap is {'' if area.name == OUTSIDE else 'in '}{area.name}."


def _line(found: Explanation) -> Iterator[str]:
    if each := blamed_line(found):
        yield f"Line {each.line} of {each.file} carries {_share(found, each.delta_s)}: `{each.text}`."


def _call(found: Explanation) -> Iterator[str]:
    by_operator: dict[str, list[Call]] = defaultdict(list)
    for call in found.calls:
        by_operator[call.operator].append(call)
    for name, calls in list(by_operator.items())[:1]:
        first, delta_s = calls[0], sum(call.delta_s for call in calls)
        if delta_s / _gap_s(found) >= NOTABLE_SHARE or (found.reduced and found.reduced.operator == name):
            more = f" and {units.count(len(calls) - 1, 'other shape')}" if len(calls) > 1 else ""
            counts = (
                ""
                if first.count == first.base_count
                else f", which {found.base} does not make"
                if not first.base_count
                else f", called {first.count:.3g} times, not {first.base_count:.3g}"
            )
            inputs = f"{first.inputs or 'no tensor'}{more}{counts}"
            yield f"The call is {name} on {inputs}: {_share(found, delta_s)} when replayed."
            yield from _elsewhere(found, calls)


def blamed_line(found: Explanation) -> LineTime | None:
    """Return the line that carries a good share of the gap. Of several, it is the one that makes the worst call."""
    blamed = [each for each in found.lines if each.is_blamed]
    calling = [each for each in blamed for call in found.calls[:1] if _is_at(call, each)]
    return next(iter(calling or blamed), None)


def _is_at(call: Call, line: LineTime) -> bool:
    return (PurePath(call.file).name, call.line) == (PurePath(line.file).name, line.line)


def _elsewhere(found: Explanation, calls: Sequence[Call]) -> Iterator[str]:
    line = blamed_line(found)
    if line and calls[0].file and not any(_is_at(each, line) for each in calls):
        yield (
            f"That call is first made at {calls[0].file}:{calls[0].line}. The two places differ, as a line counts"
            " all of its calls together, and a call counts every line that makes it."
        )


def _figures(found: Explanation, each: ModuleTime | LineTime | Call) -> tuple[str, ...]:
    times = units.seconds(each.base_s), units.seconds(each.column_s), units.signed_seconds(each.delta_s)
    return *times, _share(found, each.delta_s)


def _with_rest(
    found: Explanation, rows: Sequence[tuple[str, ...]], shown: Iterable[ModuleTime | LineTime]
) -> list[tuple[str, ...]]:
    rest_s = _gap_s(found) - sum(each.delta_s for each in shown)
    rest = ("the rest", "", "", "", units.signed_seconds(rest_s), units.percent(rest_s / _gap_s(found)))
    return [*rows, *[rest] * (abs(rest_s / _gap_s(found)) >= _WORTH_A_ROW)] if rows else []
