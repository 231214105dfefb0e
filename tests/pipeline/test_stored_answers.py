"""Folders from the first version with five questions open whole, and their samples give the same answers again.

`upgrade`, `eager`, `elements` and `bisect` ran on real releases, and the others on the stub.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from torchmatrix.loading import load_findings
from torchmatrix.report.content.answers import line_of
from torchmatrix.report.formats import FORMATS, render
from torchmatrix.store.folder import RunFolder

FOLDERS = sorted((Path(__file__).parents[1] / "data/five-questions").iterdir())
WORDING = {"summary", "note", "output_note", "detail"}
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def restricted(found, stored, without=()):
    """What was found, cut down to the fields that the stored file has."""
    if isinstance(stored, dict) and isinstance(found, dict):
        return {name: restricted(found[name], stored[name], without) for name in stored if name not in without}
    if isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        return [restricted(*both, without) for both in zip(found, stored, strict=True)]
    return found


def assert_holds(struct, file, without=()):
    stored = json.loads(file.read_text())
    assert restricted(json.loads(msgspec.json.encode(struct)), stored, without) == restricted(stored, stored, without)


def rebuilt(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "run", ignore=shutil.ignore_patterns("results.json"))
    return load_findings(copy).results


@each_folder
def test_it_opens_whole(folder):
    findings = load_findings(folder)
    for name, struct in (
        ("results", findings.results),
        ("explain", findings.explanation),
        ("bisect", findings.bisection),
    ):
        if (file := folder / f"{name}.json").exists():
            assert_holds(struct, file)
    assert all(render(name, [findings]) for name in FORMATS)


@each_folder
def test_its_samples_give_the_same_results(folder, tmp_path):
    """But for the peak of the later steps, which then took in steps that were not compared."""
    results = rebuilt(folder, tmp_path)
    assert_holds(results, folder / "results.json", {*WORDING, "step_bytes"})
    assert all((cell.memory.step_bytes or 0) <= cell.memory.host_bytes for cell in results.cells if cell.memory)


@pytest.mark.parametrize(
    ("name", "question", "words"),
    [
        ("nan-always", "result", "`loss nan`"),
        ("nan-once", "result", "in 1 of 4 runs"),
        ("nan-in-both", "result", "in some runs of both columns"),
        ("elements", "result", "2 of 1000000 elements differ; element 317555"),
        ("less", "result", "`did 24`, and then `did 0`"),
        ("less", "time", "no speed-up is claimed"),
        ("eager", "time", "SIDE=b does not run compiled code"),
        ("upgrade", "failure", "gone.py:2"),
    ],
)
def test_what_was_stored_as_a_sentence_is_said_once(name, question, words, tmp_path):
    results = rebuilt(FOLDERS[0].parent / name, tmp_path)
    assert " ".join(each.summary for each in results.answers if each.question == question).count(words) == 1


def edited(name, file, tmp_path, edit):
    copy = shutil.copytree(FOLDERS[0].parent / name, tmp_path / "run")
    stored = json.loads((copy / file).read_text())
    edit(stored)
    (copy / file).write_text(json.dumps(stored))
    return load_findings(copy)


@pytest.mark.parametrize(
    ("summary", "mark"),
    [("It takes 1.04x after 3 rounds, which is unconfirmed.", "UNDECIDED"), ("No round was timed.", "NOT CHECKED")],
)
def test_a_stored_time_that_was_undecided_is_still_marked_so(summary, mark, tmp_path):
    def edit(stored):
        stored["answers"][-1] |= {"status": "unchecked", "summary": summary}

    assert line_of(edited("program", "results.json", tmp_path, edit).results.answers[-1]).mark == mark


def test_a_stored_reproducer_keeps_its_question(tmp_path):
    def edit(stored):
        stored |= {"reproducer": "import torch", "answers": {"result": "reproducer.py shows it.", "time": "Slower."}}

    findings = edited("upgrade", "explain.json", tmp_path, edit)
    assert "A reproducer that needs torch alone (result)" in render("html", [findings])


def test_a_sweeps_stored_difference_is_still_said(tmp_path):
    said = "Output: 1 became 2."
    stored = {"type": "swept", "stage": "screen", "case": "c", "base": "a", "column": "b", "parents": "p"}
    (tmp_path / "samples.jsonl").write_text(f"{json.dumps(stored | {'difference': said})}\n{json.dumps(stored)}\n")
    changed, same = RunFolder(tmp_path).records()
    assert (str(changed.difference), same.difference) == (said, None)


def test_a_stored_answer_gets_its_first_sentence_as_its_headline():
    findings = load_findings(FOLDERS[0].with_name("bisect"))
    for each in (*findings.bisection.cases, findings.explanation):
        assert each.headline.endswith(".") and ". " not in each.headline
        assert each.answer.startswith(f"{each.headline} ")
