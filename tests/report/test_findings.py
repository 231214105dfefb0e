"""One page for each kind of finding, from runs on real releases, in a browser at two widths."""

import io
import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from markdown_it import MarkdownIt
from msgspec.structs import replace
from rich.console import Console

from report.browsing import copied
from torchmatrix.loading import load_findings
from torchmatrix.report.content.causes import causes
from torchmatrix.report.export.issue import issue_markdown
from torchmatrix.report.terminal import show

RUNS = Path(__file__).parents[1] / "data/findings"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 812}
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "ms": 1e-3, "s": 1, "%": 0.01, "x": 1}
# Each one's place, its quoted source, and the start of its next command.
VIEWS = {
    "failure": ("resume_training.py:24", 'torch.load("best.pt")', "torchmatrix fix"),
    "nan": ("distance_bias.py:16", "self.encoder(", "torchmatrix fix"),
    "value": ("two_tasks.py:28", "optimizer.step()", "torchmatrix fix"),
    "memory": ("speech_lstm.py:15", "self.recurrent(", "torchmatrix fix"),
    "compile": ("decode_cache.py:25", "def forward", "torchmatrix fix"),
    "time": ("two_lines.py:7", "torch.unique(tokens)", "pip install"),
}
either_width = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])


def opened(visit, name, screen=DESKTOP):
    return visit([load_findings(RUNS / name)], viewport=screen)


def amount(text):
    number, unit = re.search(r"(-?[\d.]+) ?([KM]?i?B|m?s|%|x)", text).groups()
    return float(number) * UNITS[unit]


def table(page, caption):
    """A table's other cells, by each row's first."""
    rows = page.locator("table", has=page.locator("caption", has_text=caption)).first.locator("tbody tr")
    cells = rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))")
    return {first: rest for first, *rest in cells}


def row(page, label):
    return " ".join(page.locator(f".finding dd.{label}").first.inner_text().split())


@either_width
@pytest.mark.parametrize("name", VIEWS)
def test_the_first_screen_has_what_where_since_and_the_next_step(visit, name, screen):
    page, (place, source, command) = opened(visit, name, screen), VIEWS[name]
    assert row(page, "where").startswith(place) and source in row(page, "where")
    assert page.locator(".next .command").inner_text().startswith(command)
    # A cause and a remedy make the view longer than a phone's screen.
    last = "where" if screen is PHONE and page.locator("dd.remedy").count() else "next"
    box = page.locator(f".finding dd.{last}").bounding_box()
    assert box["y"] + box["height"] <= screen["height"]
    assert page.locator("dd.since").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"]
    assert not page.locator(".finding .scroll").evaluate_all("all => all.some(e => e.scrollWidth > e.clientWidth + 1)")


@pytest.mark.parametrize("name", ["value", "memory", "compile", "time"])
def test_the_terminal_and_the_trackers_text_say_what_the_page_does(visit, name):
    findings, console = load_findings(RUNS / name), Console(file=io.StringIO())
    show(findings, console)
    tracker = re.sub("<[^>]+>", "", MarkdownIt().render(issue_markdown(findings)))
    assert "Find which" not in tracker
    page = visit([findings])
    for piece in page.locator(
        ".finding :is(dd.what, dd:not(.next) :is(.said, b.id, .source code), .remedy pre)"
    ).all_inner_texts():
        for text in (console.file.getvalue(), tracker.replace("&quot;", '"')):
            assert piece.strip().removesuffix(" Find which:") in text.replace("`", "")


def test_a_finding_is_accessible_in_the_dark(visit):
    page = visit([load_findings(RUNS / "value")], color_scheme="dark")
    violations = Axe().run(page).response["violations"]
    assert [each["id"] for each in violations if each["impact"] in ("serious", "critical")] == []


def test_a_long_error_is_there_once_with_torchs_safe_remedy_and_is_folded(visit):
    page = opened(visit, "failure")
    everything = page.locator("main").text_content()
    assert everything.count("Weights only load failed") == everything.count("add_safe_globals") == 1
    assert "add_safe_globals" not in page.locator("main").inner_text()


@pytest.mark.parametrize(
    ("name", "flag", "layer"), [("nan", "NaN: step 1", "encoder"), ("value", "step 5", "common_head")]
)
def test_a_changed_result_has_its_step_and_layer_marked(visit, name, flag, layer):
    page = opened(visit, name)
    assert page.locator(".finding .flag").all_inner_texts() == [flag]
    layers = table(page, "Each layer's error")
    error, tolerance, verdict = layers[layer]
    assert verdict == "differs" and "agrees" in {each[-1] for each in layers.values()}
    assert error in row(page, "what") and (error == "NaN" or f"the tolerance is {tolerance}" in row(page, "what"))
    assert not page.get_by_text("The loss, each step").count()


def test_memorys_figures_agree(visit):
    page = opened(visit, "memory")
    figures = table(page, "Memory")
    before, after, verdict, floor = figures["peak on the host"]
    assert f"A peak of {after} on the host, against {before}" in row(page, "what")
    assert verdict == "more" and amount(after) - amount(before) > amount(floor)
    assert f"grows by {figures['unsteady growth, a step'][1]} a step" in row(page, "what")
    for part in ("peak up to the first step", "peak in later steps"):
        assert amount(figures[part][0]) <= amount(before) and amount(figures[part][1]) <= amount(after)
    for by in ("by module", "by line"):
        changes = {name: amount(cells[-2]) for name, cells in table(page, by).items()}
        assert sum(changes.values()) == pytest.approx(amount(after) - amount(before), rel=0.01)
        assert min(changes.values()) > 0 and not any(name.endswith(":0") for name in changes)


def test_a_compilations_parts_fit_its_whole_and_it_has_a_remedy(visit):
    page = opened(visit, "compile")
    figures = table(page, "Compiling")
    for side, whole in enumerate(figures["time from empty caches"]):
        parts = [amount(cells[side]) for name, cells in figures.items() if name.startswith("of that")]
        assert parts and sum(parts) <= 1.01 * amount(whole) and whole in row(page, "what")
    assert "That is {1} graphs, against {0}".format(*figures["graphs"]) in row(page, "what")
    assert copied(page.locator(".remedy pre")).endswith("allow_unspec_int_on_nn_module = True")


def test_a_call_on_another_line_than_the_slowest_is_explained_and_one_on_that_line_is_not(visit):
    assert "That call is first made at two_lines.py:6. The two places differ" in row(opened(visit, "time"), "cause")
    explanation = load_findings(RUNS / "time").explanation
    moved = replace(explanation, calls=tuple(replace(each, line=7) for each in explanation.calls))
    assert "two places" not in " ".join(causes(moved))


@either_width
def test_a_bisections_shares_add_up_and_the_larger_leads(visit, screen):
    page = opened(visit, "two-steps", screen)
    (bad, ratio, _, larger), (*_, smaller) = table(page, "Where it changed").values()
    assert amount(smaller) < amount(larger) and amount(smaller) + amount(larger) <= 1.01
    assert all(each in page.locator("h1").inner_text() for each in (bad, ratio, larger))
    assert page.locator(".next .command").bounding_box()["y"] < screen["height"]


@either_width
def test_a_patch_is_shown_and_copied_line_by_line(visit, screen):
    page = opened(visit, "patch", screen)
    assert copied(page.locator("#patch pre").first) == load_findings(RUNS / "patch").fix.diff
    assert len({each.bounding_box()["x"] for each in page.locator("#patch ins").all()}) == 1
    assert "lines that use torch were run" in page.locator("#coverage").inner_text()
    assert "best.pt" in page.locator("#saved").inner_text()


def test_a_quoted_line_stays_text(visit):
    findings, text = load_findings(RUNS / "failure"), "</code><img src=x>`{{ 1 }}`"
    page = visit([replace(findings, quotes=(replace(findings.quotes[0], text=text),))])
    assert page.locator(".source").inner_text() == text
