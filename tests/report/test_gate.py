import pytest

from report.invented import compared, run_of
from torchmatrix.errors import TorchmatrixError
from torchmatrix.report.gate import tripped, write_step_summary

MIXED = run_of(
    compared("slow", "slower", 2.0),
    compared("fast", "faster", 0.5),
    compared("wrong", "same", 1.0, output="different"),
    compared("wrong", "same", 1.0, output="different", part="forward"),
    compared("rounded", "same", 1.0, output="close"),
    compared("noisy", "inconclusive", 1.4),
)


@pytest.mark.parametrize(
    ("fail_on", "cases"),
    [
        ([], []),
        (["slower"], ["slow"]),
        (["different"], ["wrong"]),
        (["changed"], ["slow", "fast", "wrong"]),
        (["slower", "changed", "different"], ["slow", "fast", "wrong"]),
    ],
)
def test_each_offence_gets_one_sentence(fail_on, cases):
    assert [sentence.split()[0] for sentence in tripped(MIXED.results, fail_on)] == cases


@pytest.mark.parametrize("fields", [{"part": "first"}, {"part": "import"}, {"against": "previous"}, {"accepted": "ok"}])
def test_what_never_trips(fields):
    assert tripped(run_of(compared("a", "slower", 2.0, output="different", **fields)).results, ["changed"]) == []


def test_a_part_trips_by_itself():
    results = run_of(compared("a", "same", 1.0), compared("a", "slower", 2.0, part="later", against="both")).results
    assert tripped(results, ["slower"]) == ["a (later) is slower in 2.4.0 than in 1.13.0: 2.00x (1.96 to 2.04)."]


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
