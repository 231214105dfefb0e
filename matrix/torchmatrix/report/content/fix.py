"""Words what `fix` did: its verdict, each edit, and what is left."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from torchmatrix.analysis.index import Index
from torchmatrix.model import units
from torchmatrix.model.answers import TIME, Answer
from torchmatrix.model.fix import Fix, Library, Remaining
from torchmatrix.model.results import Results
from torchmatrix.questions.answering import ALL
from torchmatrix.report.content import commands
from torchmatrix.store.folder import PATCH


class Listed(NamedTuple):
    title: str
    rows: list[tuple[str, str]]  # a place, and what is said of it


def command(index: Index, answer: Answer) -> str:
    """Return the command for `fix`, if it can help with this answer."""
    results, case = index.results, index.cases[answer.case]
    is_users = case.target.partition("::")[0].lower().endswith((".py", ".ipynb")) or case.kind == "script"
    has_commits = any(word.startswith("git=") for word in results.options)
    if not answer.is_worse or answer.question == TIME or not is_users or has_commits or results.job == "fix":
        return ""
    return commands.explain(index, answer, "fix")


def verdict(fix: Fix, results: Results) -> str:
    asked = list(dict.fromkeys(ALL[each.question].title for each in results.answers if each.is_asked))
    scope = f" Only this was asked: {units.listed(asked)}." * (len(asked) < len(ALL))
    if fix.verified and not fix.edits:
        return f"Nothing needs to change for {fix.column}.{scope}"
    edits = units.count(len(fix.edits), "edit")
    if fix.verified:
        return f"Verified: with {edits}, {fix.column} passes against the original in {fix.base}.{scope}"
    titles = units.listed(list(dict.fromkeys(ALL[each.question].title for each in fix.remaining)))
    return f"Not verified: {f'after {edits}' if fix.edits else 'no edit helps, and'} something remains ({titles})."


def details(fix: Fix) -> Iterator[str]:
    if fix.runs_on_base:
        yield f"The patched program also runs on {fix.base}."
    elif each := fix.on_base:
        where = f", at {_place(each)}" * bool(each.file)
        yield f"No edit was found that also runs on {fix.base}{where}. {each.summary}"
    yield from (_library(each, fix.column) for each in fix.libraries)


def lists(fix: Fix) -> list[Listed]:
    found = [
        Listed("Edits", [(f"{each.file}:{each.line}", each.reason) for each in fix.edits]),
        Listed("What remains", [(_place(each), each.summary) for each in fix.remaining]),
        Listed("Deprecations that were left", [(_place(each), each.summary) for each in fix.warnings]),
    ]
    return [each for each in found if each.rows]


def applying(fix: Fix, folder: str) -> str:
    """Return the command that applies the patch, if that is still to be done."""
    elsewhere = f" -d {shlex.quote(fix.folder)}" * (fix.folder != ".")
    return f"patch -p1{elsewhere} < {shlex.quote(f'{folder}/{PATCH}')}" * bool(fix.edits and not fix.applied)


def diff_lines(fix: Fix) -> list[tuple[str, str]]:
    """Return each line of the patch with its kind: `added`, `removed`, `place`, or nothing for context."""
    kinds = {"+++ b/": "place", "--- a/": "place", "@@": "place", "+": "added", "-": "removed"}
    lines = fix.diff.replace("\r\n", "\n").removesuffix("\n").split("\n") if fix.diff else []
    return [(next((kind for start, kind in kinds.items() if line.startswith(start)), ""), line) for line in lines]


def _place(each: Remaining) -> str:
    return f"{each.file}:{each.line}" if each.file and each.line else each.file or ALL[each.question].title


def _library(library: Library, column: str) -> str:
    said = f"{column} fails inside {f'{library.name} {library.installed}'.strip()}, which is not yours to edit."
    if library.works_from:
        which = "The oldest version that works" if library.is_oldest else "The oldest working version that was tried"
        return f"{said} {which} is {library.works_from}: --with '{library.name}>={library.works_from}'."
    return f"{said} It also fails in {units.listed(library.fails_in)}." if library.fails_in else said
