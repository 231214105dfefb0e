"""Puts an explanation into words, and lists what else differs between the two columns."""

import re
from collections.abc import Iterator, Sequence

from torchmatrix.analysis.places import NOTABLE_SHARE
from torchmatrix.analysis.profiles import is_operator
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.findings import Difference, Explanation, Operator
from torchmatrix.report.content.causes import causes

_REPOSITORY = "https://github.com/pytorch/pytorch"
_STEER_SPEED = ("CUDA", "cuBLAS", "cuDNN", "MKL", "oneDNN", "numpy", "compiler", "CPU capability", "threads", "Python")
ON_THE_REPRODUCER = " This was tried on the reproducer."


def differences(base: ColumnInfo, column: ColumnInfo) -> Iterator[Difference]:
    def facts(info: ColumnInfo) -> dict[str, str]:
        return {
            "torch": info.build,
            "Python": info.python,
            "threads": str(info.threads),
            **info.libraries,
            **{name: version for name, version in info.packages.items() if name in ("numpy", "triton", "mkl")},
            **info.defaults,
            **info.env,
        }

    before, after = facts(base), facts(column)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield Difference(name, before.get(name, "none"), after.get(name, "none"))


def links(base: ColumnInfo, column: ColumnInfo) -> dict[str, str]:
    found = {}
    if base.commit != column.commit and all(re.fullmatch(r"[0-9a-f]{7,40}", info.commit) for info in (base, column)):
        found[f"Commits from {base.torch} to {column.torch}"] = f"{_REPOSITORY}/compare/{base.commit}...{column.commit}"
    if base.torch != column.torch and re.fullmatch(r"\d+\.\d+\.\d+", column.torch):
        found[f"Release notes of {column.torch}"] = f"{_REPOSITORY}/releases/tag/v{column.torch}"
    return found


def answer(found: Explanation) -> str:
    assert found.ratio is not None
    if found.verdict == "same":
        return f"{found.case} is the same in {found.column} as in {found.base}, so there is no gap to explain."
    if found.verdict == "inconclusive":
        return f"No change in {found.case} was proven, so the differences below may be noise."
    factor = found.ratio if found.verdict == "slower" else 1 / found.ratio
    sentences = [
        f"{found.case} is {factor:.2f}x {found.verdict} in {found.column} than in {found.base}.",
        *(
            f"The package {each.package} carries the change."
            for each in found.experiments
            if each.package and each.effect == "closes"
        ),
        *causes(found),
        _where(found) if found.kernels or not any(causes(found)) else "",
        _reproduced(found),
    ]
    workarounds = [experiment for experiment in found.experiments if experiment.workaround]
    if workarounds:
        best = min(workarounds, key=lambda experiment: experiment.gain or 1)
        where = " in the reproducer" if best.summary.endswith(ON_THE_REPRODUCER) else ""
        sentences.append(f"Measured workaround: {best.how} ({1 / (best.gain or 1):.2f}x faster{where}).")
    return " ".join(filter(None, sentences))


def _reproduced(found: Explanation) -> str:
    if found.reduced is None:
        return "No single call shows the gap by itself, so there is no short reproducer."
    size = f"{max(found.reduced.ratio, 1 / found.reduced.ratio):.1f}x"
    return f"reproducer.py shows {size} with torch alone, which is {min(found.reduced.share, 1):.0%} of the gap."


def _where(found: Explanation) -> str:
    sign = 1 if found.verdict == "slower" else -1
    in_operators, in_python = found.operator_share or 0, found.python_share or 0
    if max(in_operators, in_python) < NOTABLE_SHARE:
        return "The profiles do not account for the gap." if found.operator_share is not None else ""
    if in_python > in_operators:
        names = [row.name for row in found.python if row.delta_s * sign > 0][:3]
        return f"About {in_python:.0%} of the gap is outside operators, led by {', '.join(names)}."
    top = _largest([*filter(is_operator, found.operators), *found.kernels], sign)
    inside = f" inside {top.inside}" if top.inside and top.inside != top.name else ""
    novelty = ", which is new" if not top.base_calls else ", which is gone" if not top.column_calls else ""
    return f"About {in_operators:.0%} of the gap is in operators, led by {top.name[:120]}{inside}{novelty}."


def _largest(rows: Sequence[Operator], sign: int) -> Operator:
    return max(rows, key=lambda row: row.delta_s * sign)


def leads(found: Explanation) -> Iterator[str]:
    """Yield the differences that may matter, and that no experiment has tested."""
    if found.verdict not in ("slower", "faster"):
        return
    tested = " ".join(experiment.name for experiment in found.experiments if experiment.effect in ("closes", "stays"))
    on_gpu = bool(found.kernels)
    for difference in found.differences:
        applies = on_gpu or not difference.name.lower().startswith("cu")
        if difference.name in _STEER_SPEED and applies and difference.name not in tested:
            yield f"{difference.name} changed from {difference.base} to {difference.column}; its part was not measured."
