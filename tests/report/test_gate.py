import pytest

from report.invented import compared, run_of
from torchmatrix.errors import TorchmatrixError
from torchmatrix.report.gate import gate, write_step_summary

MIXED = run_of(
    compared("slow", "slower", 2.0),
    compared("fast", "faster", 0.5),
    compared("wrong", "same", 1.0),
    compared("rounded", "same", 1.0, output="close"),
    compared("noisy", "inconclusive", 1.4),
)


@pytest.mark.parametrize(
    ("fail_on", "cases"),
    [
        ([], []),
        (["slower"], ["slow"]),
        (["changed"], ["slow", "fast"]),
        (["slower", "changed", "different"], ["slow", "fast"]),
    ],
)
def test_each_offence_gets_one_sentence(fail_on, cases):
    assert [sentence.split()[0] for sentence in gate(MIXED, fail_on).offences] == cases


@pytest.mark.parametrize("fields", [{"part": "first"}, {"part": "import"}, {"against": "previous"}, {"accepted": "ok"}])
def test_what_never_trips(fields):
    assert gate(run_of(compared("a", "slower", 2.0, **fields)), ["changed"]).offences == []


def test_a_part_trips_by_itself():
    results = run_of(compared("a", "same", 1.0), compared("a", "slower", 2.0, part="later", against="both"))
    assert gate(results, ["slower"]).offences == [
        "a in 2.4.0 against 1.13.0, time slower: The part later takes 2.00x (1.96 to 2.04) as long."
    ]


@pytest.mark.parametrize(("low", "high", "passes"), [(0.76, 2.4, False), (0.9, 1.5, False), (0.98, 1.04, True)])
def test_an_undecided_time_passes_only_where_it_rules_out_a_change(low, high, passes):
    found = gate(run_of(compared("a", "inconclusive", (low * high) ** 0.5, low=low, high=high)), ["slower"])
    assert (found.offences, bool(found.doubts)) == ([], not passes)


@pytest.mark.parametrize("word", ["different", "memory", "compile", "warning", "failure"])
def test_no_gate_passes_on_what_was_not_checked(word):
    (doubt,) = gate(run_of(compared("a", "same", 1.0)), [word]).doubts
    assert "not checked" in doubt


def test_the_summary_is_appended_only_when_one_is_offered(tmp_path, monkeypatch):
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    write_step_summary(MIXED)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY")
    write_step_summary(MIXED)
    text = summary.read_text(encoding="utf-8")
    assert text.startswith("earlier\n")
    assert text.count("## 1 of 5 cases is slower") == 1


def test_a_summary_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "missing" / "summary.md"))
    with pytest.raises(TorchmatrixError, match=r"GITHUB_STEP_SUMMARY=.*missing"):
        write_step_summary(MIXED)
