"""The commands that measure one case again."""

import shlex

from torchmatrix.analysis.index import Index
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.results import CaseInfo, Results


def _command(job: str, case: CaseInfo, results: Results, *flags: str) -> str:
    # A path that begins with a dash would be read as a flag.
    target = f"./{case.target}" if case.target.startswith("-") else case.target
    words = ["torchmatrix", job, *filter(None, [target]), "-k", case.id, *flags, *results.options]
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    # Scrubbing wrote the home folder as a tilde, which a shell expands only outside quotes.
    return "~/" + shlex.quote(word[2:]) if word.startswith("~/") else shlex.quote(word)


def rerun(index: Index, case: str) -> str:
    results = index.results
    specs = results.specs or dict.fromkeys(filter(None, map(_spec, results.columns)))
    if len(specs) > 1 and any(word.startswith("lock=") for word in results.options):
        specs = ()  # each lock has its own
    return _command("run", index.cases[case], results, *(("--torch", ",".join(specs)) if specs else ()))


def bisect(index: Index, case: str) -> str:
    """Return the command that bisects a case, if it is slower in one release than in another."""
    worst = index.leads[case]
    if worst is None or worst.verdict != "slower":
        return ""
    columns = {column.id: column for column in index.results.columns}
    good, bad = columns.get(worst.base), columns.get(worst.column)
    if good is None or bad is None or not (_is_release(good) and _is_release(bad)) or good.torch == bad.torch:
        return ""
    return _command("bisect", index.cases[case], index.results, "--good", _spec(good), "--bad", _spec(bad))


def _spec(column: ColumnInfo) -> str:
    return column.spec or column.torch


def _is_release(column: ColumnInfo) -> bool:
    """Return whether a column is a published release.

    An interpreter or a wheel has a version too, but no place among the releases.
    """
    return bool(column.torch) and _spec(column).removeprefix("conda:").partition("+")[0] == column.torch
