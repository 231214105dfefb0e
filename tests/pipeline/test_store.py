import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from torchmatrix.errors import InputError
from torchmatrix.loading import load_findings
from torchmatrix.model.records import Notice, Readings, Round, Sample
from torchmatrix.report.formats import FORMATS, render
from torchmatrix.store.folder import RunFolder, file_name

FORMAT_1 = Path(__file__).parents[1] / "data/format-1"
seconds = st.lists(st.floats(1e-9, 1e3), min_size=1, max_size=3).map(tuple)
samples = st.dictionaries(
    st.text(),
    st.builds(Sample, parts=st.fixed_dictionaries({"total": st.builds(Readings, seconds=seconds)})),
    max_size=2,
)
rounds = st.builds(Round, stage=st.text(), case=st.text(), kind=st.just("steady"), parents=st.text(), samples=samples)
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"))


@seeded
@given(st.lists(rounds | st.builds(Notice, st.text()), min_size=1, max_size=5), st.data())
def test_samples_cut_anywhere_keep_their_whole_records(tmp_path_factory, records, data):
    folder = RunFolder(tmp_path_factory.mktemp("run"))
    folder.append(*records)
    written = (folder.path / "samples.jsonl").read_bytes()
    cut = written[: data.draw(st.integers(0, len(written)))]
    (folder.path / "samples.jsonl").write_bytes(cut)
    folder.reopen()
    folder.append(Notice("after"))
    assert folder.records() == [*records[: cut.count(b"\n")], Notice("after")]


@seeded
@given(st.text(), st.text())
def test_file_names_are_safe_and_distinct(one, other):
    assert "/" not in file_name(one) and file_name(one) not in ("", ".", "..")
    assert (file_name(one) == file_name(other)) == (one == other)


@pytest.mark.parametrize("job", ["run", "bisect", "audit"])
def test_format_1_opens_whole(job):
    findings = load_findings(FORMAT_1 / job)
    assert findings.results.job == job
    assert (findings.bisection is not None, findings.audit is not None) == (job == "bisect", job == "audit")
    assert RunFolder(FORMAT_1 / job).manifest().job == job
    assert RunFolder(FORMAT_1 / job).run_log().finished
    for name in FORMATS:
        assert render(name, [findings])


def stored_and_rebuilt(job, tmp_path):
    stored = Path(shutil.copytree(FORMAT_1 / job, tmp_path / job))
    before = load_findings(stored).results
    (stored / "results.json").unlink()
    return before, load_findings(stored).results


@pytest.mark.parametrize("job", ["run", "audit"])
def test_format_1_rebuilds_from_its_samples(job, tmp_path):
    before, after = stored_and_rebuilt(job, tmp_path)
    assert after == before


def test_a_bisection_of_format_1_rebuilds_under_two_later_rules(tmp_path):
    """A large change is now confirmed early in a search too, and memory is compared between the ends alone."""
    before, after = stored_and_rebuilt("bisect", tmp_path)
    assert replace(after, comparisons=before.comparisons, memory=before.memory) == before
    moved = [(old, new) for old, new in zip(before.comparisons, after.comparisons, strict=True) if old != new]
    assert [(new.base, new.column, old.verdict, new.verdict) for old, new in moved] == [
        ("2.3.0", "2.4.0", "inconclusive", "slower")
    ] * 2
    assert all(new.ratio == pytest.approx(old.ratio, rel=0.01) for old, new in moved)
    assert after.memory == (replace(before.memory[0], base_bytes=after.cells[0].memory.host_bytes),)


def test_an_earlier_run_keeps_its_verdicts_and_its_new_answers_are_unchecked():
    results = load_findings(FORMAT_1 / "run").results
    stored = json.loads((FORMAT_1 / "run/results.json").read_text())
    assert [each.verdict for each in results.comparisons] == [each["verdict"] for each in stored["comparisons"]]
    assert {each.question for each in results.answers if each.status != "unchecked"} == {"time"}
    assert {each.question for each in results.answers} == {"failure", "result", "compile", "memory", "time"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"format": 1, "colu', "truncated or damaged"),
        ("", "truncated or damaged"),
        ('{"name": "something else"}', "not written by torchmatrix"),
        ("[1, 2]", "not written by torchmatrix"),
        (json.dumps({"format": 2}), "format 2, newer than 1; upgrade"),
    ],
)
def test_a_bad_file_gets_a_message(stored, content, words):
    (stored / "results.json").write_text(content)
    (stored / "samples.jsonl").unlink()
    with pytest.raises(InputError, match=words):
        load_findings(stored)


def test_other_folders_get_a_message(tmp_path):
    with pytest.raises(InputError, match="not a torchmatrix run folder"):
        load_findings(tmp_path)
    with pytest.raises(InputError, match="no run folder"):
        load_findings(tmp_path / "absent")
