import pytest
from msgspec.structs import replace

from report import invented
from report.invented import compared, run_of
from torchmatrix.analysis.index import Index
from torchmatrix.report.content import grid
from torchmatrix.report.content.headline import headline, story


def said(findings):
    return str(headline(findings, Index(findings.results)))


def test_it_counts_the_verdicts_and_names_the_worst_first():
    verdicts = {"a": ("slower", 1.2), "b": ("slower", 3.0), "c": ("faster", 0.5), "d": ("same", 1.0)}
    assert said(run_of(*(compared(case, *judged) for case, judged in verdicts.items()))) == (
        "2 of 4 cases are slower in 2.4.0 than in 1.13.0. 1 faster, 1 the same, 0 inconclusive. "
        "Worst: b 3.00x, a 1.20x."
    )


@pytest.mark.parametrize(("verdict", "ratio"), [("same", 1.0), ("faster", 0.8), ("inconclusive", 1.02)])
def test_a_slower_part_does_not_hide_behind_its_total(verdict, ratio):
    findings = run_of(compared("a", verdict, ratio), compared("a", "slower", 2.0, part="backward"))
    assert said(findings).startswith("a (backward) is slower in 2.4.0 than in 1.13.0: 2.00x")
    (entry,) = grid.rows(Index(findings.results), "baseline")[0].entries
    assert entry.text == "▲ 2.00x"
    assert entry.remarks == ["backward", f"total {grid.SIGNS[verdict]} {ratio:.2f}x"]


@pytest.mark.parametrize("part", ["first", "import"])
def test_a_slower_start_does_not_make_a_case_slower(part):
    findings = run_of(compared("a", "same", 1.0), compared("a", "slower", 2.0, part=part))
    assert said(findings).startswith("a is the same")
    (entry,) = grid.rows(Index(findings.results), "baseline")[0].entries
    assert (entry.text, entry.remarks) == ("= 1.00x", [f"{part} ▲ 2.00x"])


def test_undecided_cases_weaken_the_promise():
    assert said(run_of(compared("a", "same", 1.0), compared("b", "same", 1.0))).startswith("No case is slower")
    undecided = run_of(compared("a", "same", 1.0), compared("b", "inconclusive", None))
    assert said(undecided).startswith("No case is confirmed slower")


def test_nothing_that_went_wrong_is_left_out():
    text = said(invented.troubled())
    for words in ("2 not compared", "1 slowdown accepted", "result changed", "cliff", "1 case failed", "incomplete"):
        assert words in text


def test_a_lost_gain_is_named_although_the_baseline_hides_it():
    findings = run_of(
        compared("a", "faster", 0.5, column="2.2.2", against="both"),
        compared("a", "same", 1.0),
        compared("a", "slower", 2.0, base="2.2.2", against="previous"),
    )
    assert said(findings).count("Slower only than the column before: a.") == 1


def test_a_failed_column_is_named():
    columns = (invented.column("1.13.0"), replace(invented.column("2.4.0"), status="failed"))
    assert said(run_of(columns=columns)) == "Nothing was compared. Column 2.4.0 failed."


def test_a_bisection_and_an_audit_lead_with_their_own_answers():
    assert said(invented.bisected()) == invented.bisected().bisection.cases[0].answer
    assert said(invented.audited()) == invented.audited().audit.answer


@pytest.mark.parametrize(("recovery", "word"), [(0.5, "fixed"), (0.8, "partly fixed")])
def test_the_story_tells_a_fix_from_a_partial_one(recovery, word):
    findings = run_of(
        compared("a", "same", 1.0, column="2.1.2", against="both"),
        compared("a", "slower", 2.0, base="2.1.2", column="2.2.2", against="previous"),
        compared("a", "faster", recovery, base="2.2.2", column="2.4.0", against="previous"),
    )
    assert story(Index(findings.results), "a") == f"slower in 2.2.2 (2.00x), {word} in 2.4.0 ({recovery:.2f}x)"


def test_a_full_stop_in_a_name_does_not_end_the_headline():
    first = "No. 2 is 3.10x slower in 2.2.0 than in 2.1.1."
    explanation = replace(invented.explanation(), answer=f"{first} The operator is aten::sort.", headline=first)
    findings = replace(run_of(job="explain"), explanation=explanation)
    found = headline(findings, Index(findings.results))
    assert (found.answer, found.details) == (first, ("The operator is aten::sort.",))
