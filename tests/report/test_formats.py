import csv
import io
import json
import re
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from report import invented
from report.invented import compared, run_of
from torchmatrix.errors import InputError
from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.findings import Audit, Bisection, CaseBisection, Explanation, Probe, Step
from torchmatrix.model.results import CaseInfo, Cell, Results
from torchmatrix.report.export.issue import issue_markdown
from torchmatrix.report.formats import FORMATS, render
from torchmatrix.report.html.pages import fragment

BARE = run_of(compared("a", "inconclusive", None), columns=(ColumnInfo(id="1.13.0"), ColumnInfo(id="2.4.0")))
UNMEASURED = Step(good="1.13.0", bad="2.4.0", ratio=None, low=None, high=None)
UNPROBED = CaseBisection(
    case="a", part="total", outcome="range", answer="", steps=(UNMEASURED,), probes=(Probe(version="2.4.0", order=0),)
)
SPARSE = {
    "no ratio": BARE,
    "no cells": run_of(compared("a", "slower", 2.0, low=None, high=None), cells=()),
    "no times": run_of(compared("a", "slower", 2.0), cells=(Cell(case="a", column="1.13.0", status="ok"),)),
    "zeros": run_of(
        compared("a", "inconclusive", 1.0, low=0.0, high=1e300, round_ratios=(0.0, 1e9)),
        cells=(Cell(case="a", column="1.13.0", status="ok", seconds=0.0, steps_s=(0.0, 0.0), work=(0, 1)),),
    ),
    "no columns": run_of(columns=()),
    "bisection": replace(BARE, bisection=Bisection(outcome="range", steps=(UNMEASURED,), probed=())),
    "probes": replace(BARE, bisection=Bisection(outcome="range", steps=(), probed=(), cases=(UNPROBED,))),
    "explanation": replace(BARE, explanation=Explanation(operators=())),
    "audit": replace(run_of(), audit=Audit(regions=())),
}
AWKWARD = [
    "=1+1 <script>alert(1)</script> a|b\nnext",
    "`code` *stars* __init__ ~~gone~~ [link](https://example.org) ![image](x) &amp; \\| $x$",
    "# heading",
    "1. item",
    "--- ",
    "[ref]: https://example.org",
]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def markdown_texts(document):
    """The paragraphs, headings and cells that a Markdown parser finds to be nothing but text."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(document)
    plain = [token for token in tokens if token.children and all(each.type == "text" for each in token.children)]
    return ["".join(each.content for each in token.children) for token in plain]


def saying(text):
    failed = Cell(case="other", column="2.4.0", status="failed", message=text, traceback=text + "\x00")
    findings = run_of(
        compared(text, "slower", 2.0), cases=(CaseInfo(id=text, doc=text, source=text),), warnings=(text,)
    )
    return replace(findings, results=replace(findings.results, cells=(*findings.results.cells, failed)))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("name", SPARSE)
def test_fields_at_their_defaults_leave_no_trace(name, format):
    for runs in ([SPARSE[name]], [SPARSE[name], BARE]):
        document = render(format, runs)
        assert document.endswith("\n")
        assert not re.search(r"\b(None|nan)\b", document)


def test_bad_requests_are_input_errors():
    with pytest.raises(InputError, match=r"'pdf'.*html"):
        render("pdf", [BARE])
    with pytest.raises(InputError, match="no run"):
        render("html", [])
    with pytest.raises(InputError, match="torchmatrix explain"):
        issue_markdown(BARE)


def test_json_has_the_shape_of_results_json():
    findings = invented.troubled()
    assert msgspec.json.decode(render("json", [findings]), type=Results) == findings.results


def test_csv_holds_comparisons_and_the_cells_without_one():
    found = {(row["case"], row["part"], row["column"]): row for row in rows(render("csv", [invented.troubled()]))}
    assert [found["dot", "total", "2.4.0"][name] for name in ("ratio", "base_s", "output")] == [
        "1.5",
        "2e-05",
        "different",
    ]
    assert found["crash", "total", "2.4.0"]["status"] == "failed"
    assert found["attention", "total", "2.4.0"]["column_s"] == "0.002"
    assert rows(render("csv", [invented.audited()]))[0]["synchronized_s"] == "0.0427"


def test_junit_fails_slowdowns_and_passes_accepted_ones():
    root = ElementTree.fromstring(render("junit", [invented.troubled()]))
    outcomes = {test.get("name"): test[0].tag for test in root.iter("testcase")}
    expected = {"shapes": "failure", "dot": "system-out", "mlp": "error", "crash": "error"}
    assert outcomes == expected | {"run": "error"}
    assert [root.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["6", "1", "4", "0"]


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    many = [compared(f"case{number}" + "x" * 300, "slower", 2.0, note="y" * 900) for number in range(300)]
    document = render("md", [run_of(*many)])
    assert len(document) < 65_536
    assert "And 250 more lines" in document


@pytest.mark.parametrize("text", AWKWARD)
def test_users_text_stays_text(text):
    findings = saying(text)
    # Once as the case's cell, once as the warning.
    assert markdown_texts(render("md", [findings])).count(" ".join(text.split())) == 2
    assert rows(render("csv", [findings]))[0]["case"] == ("'" + text if text[0] in "=-" else text)
    assert ElementTree.fromstring(render("junit", [findings])).find(".//testcase").get("name") == text
    assert json.loads(render("json", [findings]))["cases"][0]["doc"] == text
    assert "<script>alert" not in render("html", [findings]) + render("html", [findings] * 2) + fragment(findings)


def test_no_document_holds_a_home_path_or_a_secret(monkeypatch):
    monkeypatch.setenv("HOME", "/home/somebody")
    monkeypatch.setenv("EXAMPLE_TOKEN", "an-invented-token")
    text = "/home/somebody/x.py an-invented-token https://me:hunter2@example.org/simple"
    findings = replace(saying(text), explanation=replace(invented.explanation(), answer=text, reproducer=text))
    for document in [*(render(each, [findings]) for each in FORMATS), fragment(findings), issue_markdown(findings)]:
        assert "x.py" in document
        assert not re.search("somebody|an-invented-token|hunter2", document)


def test_history_follows_paired_ratios_by_date_and_ignores_raw_times():
    def dated(day, verdict, ratio, seconds):
        cells = tuple(Cell(case="a", column=name, status="ok", seconds=seconds) for name in ("1.13.0", "2.4.0"))
        return run_of(compared("a", verdict, ratio), cells=cells, created=f"2026-03-0{day}T00:00:00Z")

    runs = [dated(2, "same", 1.0, seconds=9.0), dated(1, "slower", 1.5, seconds=0.1)]
    (series,) = json.loads(render("json", runs))["history"]
    assert [(point["verdict"], point["ratio"]) for point in series["points"]] == [("slower", 1.5), ("same", 1.0)]
    assert [row["created"][:10] for row in rows(render("csv", runs))] == ["2026-03-01", "2026-03-02"]
    assert re.search(r"1\.50x slower *\| 1\.00x same", render("md", runs))
    assert "0 slower in the latest" in render("html", runs)
    assert len(ElementTree.fromstring(render("junit", runs))) == 2


def test_the_issue_holds_the_evidence_and_one_whole_reproducer():
    reproducer = 'print("""\n```\n""")\n'
    findings = replace(invented.bisected(), explanation=replace(invented.explanation(), reproducer=reproducer))
    document = issue_markdown(findings)
    fences = [(token.info, token.content) for token in MarkdownIt().parse(document) if token.type == "fence"]
    assert fences == [("python", reproducer)]
    assert document.startswith("# torch.unique is 3.4x slower in 2.2.0 than in 2.1.1\n")
    shown, _, folded = document.partition("<details>")
    assert "between 2.1.1 and 2.2.0" in shown and "lookup" not in document
    assert "2.2.0+cu121" in folded and "Measured workarounds" in folded


def test_the_issue_holds_none_of_the_users_code():
    explanation = replace(invented.explanation(), reduced=None, reproducer="import private")
    document = issue_markdown(replace(invented.bisected(), explanation=explanation))
    assert "private" not in document and "no short reproducer" in document and "aten::sort" in document


def test_junit_has_its_reasons_in_the_bodies_and_no_dot_in_a_class():
    broken = replace(invented.column("2.4.0"), status="failed", message="no wheel for this Python")
    findings = run_of(compared("a", "slower", 2.0), columns=(invented.column("1.13.0"), broken))
    tests = list(ElementTree.fromstring(render("junit", [findings])).iter("testcase"))
    assert {test.get("classname") for test in tests} == {"2_4_0"}
    assert "no wheel for this Python" in tests[0][0].text
    assert "2.00x" in tests[1][0].text
