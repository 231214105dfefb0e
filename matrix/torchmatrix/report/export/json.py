"""One run in the shape of results.json, or of sweep.json; several as each paired ratio's history."""

from collections.abc import Sequence

import msgspec

from torchmatrix.analysis.history import series
from torchmatrix.model import FORMAT
from torchmatrix.model.findings import Findings

_PAIR = ("case", "part", "base", "column")
_POINT = ("verdict", "ratio", "low", "high", "output")


def render_run(findings: Findings) -> str:
    return _encoded(findings.sweep or findings.results)


def render_history(runs: Sequence[Findings]) -> str:
    dated = [{"run": run.name, "created": run.results.created} for run in runs]
    found = [
        {
            **_fields(each.latest, _PAIR),
            "points": [run | _fields(point, _POINT) for run, point in zip(dated, each.points, strict=True) if point],
        }
        for each in series(runs)
    ]
    return _encoded({"format": FORMAT, "runs": dated, "history": found})


def _fields(struct: msgspec.Struct, names: Sequence[str]) -> dict[str, object]:
    return {name: getattr(struct, name) for name in names}


def _encoded(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode() + "\n"
