"""The commands that measure one case again."""

import re
import shlex

from torchmatrix.analysis.index import Index
from torchmatrix.model.answers import Answer
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.results import CaseInfo, Comparison, Results
from torchmatrix.model.sweep import Sweep, SweepFinding


def _command(job: str, case: CaseInfo, results: Results, *flags: str) -> str:
    chosen = [] if case.kind in ("script", "server") and case.target.endswith((".py", ".ipynb")) else ["-k", case.id]
    # A path that begins with a dash would be read as a flag.
    target = f"./{case.target}" if case.target.startswith("-") else case.target
    words = ["torchmatrix", job, *filter(None, [target]), *chosen, *flags, *results.options]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    # Scrubbing wrote the home folder as a tilde, which a shell expands only outside quotes.
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)


def rerun(index: Index, case: str, job: str = "run") -> str:
    results = index.results
    specs = results.specs or dict.fromkeys(filter(None, map(_spec, results.columns)))
    if len(specs) > 1 and any(word.startswith("lock=") for word in results.options):
        specs = ()  # each lock has its own
    return _command(job, index.cases[case], results, *(("--torch", ",".join(specs)) if specs else ()))


def bisect_for(index: Index, change: Comparison | Answer, *flags: str) -> str:
    columns = {column.id: column for column in index.results.columns}
    good, bad = columns.get(change.base), columns.get(change.column)
    if good is None or bad is None or not (_is_release(good) and _is_release(bad)) or good.torch == bad.torch:
        return ""
    return _command(
        "bisect", index.cases[change.case], index.results, "--good", _spec(good), "--bad", _spec(bad), *flags
    )


def explain(index: Index, change: Comparison | Answer, job: str = "explain") -> str:
    """Return the command that explains a change, where its two columns can be named by themselves."""
    results = index.results
    if len(results.columns) == 2:
        return rerun(index, change.case, job)
    specs = [_spec(column) for name in (change.base, change.column) for column in results.columns if column.id == name]
    return (
        ""
        if "--vary" in results.options
        else _command(job, index.cases[change.case], results, "--torch", ",".join(specs))
    )


def compare(index: Index, case: str) -> str:
    specs = [_spec(column) for column in index.results.columns[:1]]
    return _command("run", index.cases[case], index.results, "--torch", ",".join([*specs, "latest"]))


def reproduce(finding: SweepFinding, sweep: Sweep, results: Results, job: str = "run") -> str:
    """Return the command that measures one finding by itself. With `bisect`, it finds the exact release."""
    ends = [_spec(column) for name in (finding.good, finding.bad) for column in results.columns if column.id == name]
    columns = ["--torch", ",".join(dict.fromkeys(ends) if "--vary" in sweep.options else ends)]
    if job == "bisect":
        if "--vary" in sweep.options or len(set(ends)) < 2 or not all(map(_is_release, results.columns)):
            return ""
        columns = ["--good", ends[0], "--bad", ends[1]]
    set_up = ["--setup", finding.set_up] if finding.set_up else []
    return " ".join(map(_quoted, ["torchmatrix", job, *columns, *sweep.options, *set_up, "-c", finding.statement]))


def sweep_again(sweep: Sweep, results: Results) -> str:
    words = ["torchmatrix", "sweep", "--torch", ",".join(results.specs), *sweep.selection, *results.options]
    return " ".join(map(_quoted, words))


def resume(job: str, folder: str, *flags: str) -> str:
    return " ".join(map(_quoted, ["torchmatrix", job, "--resume", *flags, "--out", folder]))


def export(folder: str) -> str:
    return " ".join(map(_quoted, ["torchmatrix", "report", folder, "--format", "md"]))


def install(release: str) -> str:
    """Return pip's command for a default build, and nothing for any other."""
    return f"pip install torch=={release}" if re.fullmatch(r"[\d.]+", release) else ""


def _spec(column: ColumnInfo) -> str:
    return column.spec or column.torch


def _is_release(column: ColumnInfo) -> bool:
    """Return whether a column is a published release.

    An interpreter or a wheel has a version too, but no place among the releases.
    """
    return bool(column.torch) and _spec(column).removeprefix("conda:").partition("+")[0] == column.torch
