"""Puts the explanation of a gap in time into words."""

from collections.abc import Iterator, Sequence

from torchmatrix.analysis.paired import is_operator
from torchmatrix.analysis.places import NOTABLE_SHARE
from torchmatrix.jobs.explain.experiments import COMPILATION_OFF
from torchmatrix.model import units
from torchmatrix.model.answers import TIME
from torchmatrix.model.findings import Experiment, Explanation, Operator
from torchmatrix.report.content.causes import causes
from torchmatrix.stats.verdict import Judgement

_STEER_SPEED = ("CUDA", "cuBLAS", "cuDNN", "MKL", "oneDNN", "numpy", "compiler", "CPU capability", "threads", "Python")
_WORTH_NAMING = 0.05  # of the gap, which a busy machine widens more than it does one operator's change
_LONGEST_NAME = 80


def sentences(found: Explanation, file: str) -> list[str]:
    assert found.ratio is not None
    if found.verdict == "same":
        return [f"{found.case} is the same in {found.column} as in {found.base}, so there is no gap to explain."]
    if found.verdict == "inconclusive":
        return [f"No change in {found.case} was proven, so the differences below may be noise."]
    factor = units.ratio(found) if found.verdict == "slower" else f"{1 / found.ratio:.2f}x"
    return [
        f"{found.case} is {factor} {found.verdict} in {found.column} than in {found.base}.",
        *(
            f"The gap is {'not there' if each.effect == 'closes' else 'there too'} {each.name}."
            for each in found.experiments
            if each.tests == COMPILATION_OFF.tests and each.effect in ("closes", "stays")
        ),
        *(
            f"The package {each.package} carries the change."
            for each in found.experiments
            if each.package and each.effect == "closes"
        ),
        *causes(found),
        _where(found),
        _reproduced(found, file),
    ]


def workarounds(question: str, tried: Sequence[Experiment]) -> Iterator[str]:
    helped = [each for each in tried if each.workaround and each.tests != COMPILATION_OFF.tests]
    if question != TIME:
        yield from (f"Measured workaround: {each.how}. {each.summary}" for each in helped)
    elif best := min(helped, key=lambda experiment: experiment.gain or 1, default=None):
        where = " in the reproducer" if best.on_reproducer else ""
        yield f"Measured workaround: {best.how} ({1 / (best.gain or 1):.2f}x faster{where})."


def on_fewer_threads(threads: int, usual: Judgement, fewer: Judgement, is_there: bool) -> str:
    """Say why fewer threads were tried, and give the verdict on the number that the answer is not about."""
    why = f"Other programs left cores for only {units.count(threads, 'thread')}"
    if is_there and usual.interval:
        ratio, low, high = usual.interval.ratios()
        return f"{why}. The usual number, which waited for cores, gave {ratio:.2f}x ({low:.2f} to {high:.2f})."
    if fewer.verdict == "inconclusive":
        return f"{why}, and the time on so few was not decided."
    return f"{why}, and no such gap was shown on so few. It may come from threads that wait for a core."


def _reproduced(found: Explanation, file: str) -> str:
    untried = f"Not tried: {units.listed(found.untried)}." if found.untried else ""
    if found.reduced is None:
        if any(each.count != each.base_count for each in found.calls[:1]):
            return untried or "The columns make different calls, so no reproducer of one call can show it."
        return untried or "No single call shows the gap by itself, so there is no short reproducer."
    size = f"{max(found.reduced.ratio, 1 / found.reduced.ratio):.1f}x"
    share = f"{min(found.reduced.share, 1):.0%} of the gap"
    return f"{file} shows {size} with torch alone, which is {share}. {untried}".strip()


def _where(found: Explanation) -> str:
    """Name the operator whose own time changed most, or else the Python functions."""
    gap_s = (found.column_s or 0) - (found.base_s or 0)
    rows = [row for row in found.operators if is_operator(row.name) and row.is_supported]
    top = max(rows, key=lambda row: row.delta_s / gap_s, default=None)
    in_operators, in_python = found.operator_share or 0, found.python_share or 0
    if top and top.delta_s / gap_s >= NOTABLE_SHARE:
        return f"The operator is {_named(top)}, with {min(1, top.delta_s / gap_s):.0%} of the gap."
    if in_python > max(in_operators, NOTABLE_SHARE):
        names = [row.name for row in found.python if row.is_supported and row.delta_s / gap_s >= _WORTH_NAMING][:3]
        return (
            f"About {in_python:.0%} of the gap is outside operators{f', led by {units.listed(names)}' * bool(names)}."
        )
    if top and in_operators >= NOTABLE_SHARE:
        return f"About {in_operators:.0%} of the gap is in operators, led by {_named(top)}."
    if top and top.delta_s / gap_s >= _WORTH_NAMING:
        return f"The largest change of an operator is in {_named(top)}, with {top.delta_s / gap_s:.0%} of the gap."
    if any(causes(found)) or not found.operators:
        return ""
    return (
        "The profiles do not account for the gap."
        if found.unexplained_share
        else "The profiles vary too much to place the gap."
    )


def _named(row: Operator) -> str:
    around = list(dict.fromkeys(name for name in (row.caller, row.inside) if name and name != row.name))
    novelty = ", which is new" if not row.base_calls else ", which is gone" if not row.column_calls else ""
    name = row.name if len(row.name) <= _LONGEST_NAME else f"{row.name[:_LONGEST_NAME]}..."
    return " inside ".join([name, *around]) + novelty


def leads(found: Explanation) -> Iterator[str]:
    """Yield the differences that may matter, and that no experiment has tested."""
    if found.verdict not in ("slower", "faster"):
        return
    tested = {experiment.tests for experiment in found.experiments if experiment.effect in ("closes", "stays")}
    on_gpu = bool(found.kernels)
    for difference in found.differences:
        applies = on_gpu or not difference.name.lower().startswith("cu")
        if difference.name in _STEER_SPEED and applies and difference.name not in tested:
            yield f"{difference.name} changed from {difference.base} to {difference.column}; its part was not measured."
