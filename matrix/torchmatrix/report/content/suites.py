"""What is said of a suite's ordinary tests: one line for each cause, and not one for each test."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from torchmatrix.analysis.index import BROKEN, Index
from torchmatrix.model import units
from torchmatrix.model.answers import Answer
from torchmatrix.model.groups import Group
from torchmatrix.model.results import Results
from torchmatrix.portable.names import TEST
from torchmatrix.questions.answering import ALL


def are_tests(index: Index, cases: Collection[str]) -> bool:
    return all(index.cases[case].kind == TEST for case in cases)


def got_worse(index: Index, question: str, cases: Sequence[str]) -> str:
    """Return such as "40 tests fail"."""
    several, of_tests = len(cases) > 1, are_tests(index, cases)
    did = ("fails", "fail") if of_tests and question == "failure" else ALL[question].got_worse
    return f"{units.count(len(cases), 'test' if of_tests else 'case') if several else cases[0]} {did[several]}"


def causes(results: Results) -> dict[tuple[str, str, str], int]:
    """Return the number of the group that each worse answer of a test is in, by its case, column and question."""
    worse = ((at, each) for at, each in enumerate(results.groups) if each.is_worse)
    return {(case, each.column, each.question): at for at, each in worse for case in each.cases}


def untold(results: Results, told: Sequence[Answer]) -> list[Group]:
    """Return the groups but those whose tests have a finding's view."""
    known = {(each.case, each.question) for each in told}
    return [e for e in results.groups if not (e.is_worse and all((case, e.question) in known for case in e.cases))]


def without_grouped(index: Index) -> Index:
    """Return the results without the failures and warnings that their groups tell."""
    results = index.results
    grouped = {case for each in results.groups if each.question == "failure" for case in each.cases}
    cells = tuple(each for each in results.cells if each.case not in grouped or each.status not in BROKEN)
    warnings = tuple(each for each in results.new_warnings if each.case not in grouped)
    return Index(replace(results, cells=cells, new_warnings=warnings)) if grouped else index


def worth_a_view(index: Index) -> list[str]:
    """Return the cases in their order, without a suite's tests that have no finding."""
    grouped = {case for each in index.results.groups for case in each.cases}
    return [c for c in index.ranked_cases() if c in grouped or not are_tests(index, [c]) or len(index.cases) == 1]
