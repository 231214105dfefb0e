"""The page in a real browser, opened from a file."""

import shutil
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from report import invented
from report.invented import compared, run_of
from torchmatrix.loading import load_findings
from torchmatrix.model.results import CaseInfo
from torchmatrix.report.formats import render

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
ATLAS = Path(__file__).parents[2] / "reports/atlas"
PAGES = {
    "two columns": lambda: [invented.run(2, 6)],
    "many columns": lambda: [invented.run(9, 4, seed=3)],
    "failures": lambda: [invented.troubled()],
    "bisection": lambda: [invented.bisected()],
    "audit": lambda: [invented.audited()],
    "atlas": lambda: [part_of_the_atlas()],
    "history": lambda: [invented.run(2, 2, seed) for seed in (1, 2, 3)],
}
SMALL = run_of(
    compared("conv[n=1024]", "slower", 12.0),
    compared("conv[n=256]", "slower", 2.0),
    compared("add", "faster", 0.5),
    compared("sum", "inconclusive", None),
)

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report. The test fails if the page logs anything or asks for anything."""
    path, pages, unwanted = tmp_path / "report.html", [], []

    def visit(runs, **options):
        path.write_text(render("html", runs), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: unwanted.append(happening))
        page.on("request", lambda request: request.url == path.as_uri() or unwanted.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert unwanted == []


def part_of_the_atlas():
    """The checks of accessibility take a minute on all of it."""
    whole = load_findings(ATLAS)
    findings = (*whole.sweep.findings[:10], *whole.sweep.findings[-10:])
    operators = dict(list(whole.sweep.operators.items())[:5])
    return replace(whole, sweep=replace(whole.sweep, findings=findings, operators=operators))


def listed(page):
    return page.locator(".matrix tbody th:visible").all_inner_texts()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 375)])
@pytest.mark.parametrize("name", PAGES)
def test_it_is_accessible_and_fits_the_screen(visit, name, scheme, width):
    page = visit(PAGES[name](), color_scheme=scheme, viewport={"width": width, "height": 800})
    page.evaluate("document.querySelectorAll('details:not(.case)').forEach(each => each.open = true)")
    violations = Axe().run(page).response["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("main > section").last.locator(".command").first.inner_text().startswith(("torchmatrix", "pip"))


def test_sorting_by_keyboard(visit):
    page = visit([SMALL])
    page.get_by_role("button", name="case").press("Enter")
    assert listed(page) == ["add", "conv[n=256]", "conv[n=1024]", "sum"]
    page.get_by_role("button", name="ratio").press("Enter")
    assert listed(page) == ["conv[n=1024]", "conv[n=256]", "add", "sum"]
    page.get_by_role("button", name="ratio").press("Enter")
    assert listed(page) == ["add", "conv[n=256]", "conv[n=1024]", "sum"]


def test_filter_and_search_narrow_the_matrix_and_the_cases(visit):
    page = visit([SMALL])
    page.get_by_label("Show only").select_option("slower")
    assert listed(page) == ["conv[n=1024]", "conv[n=256]"]
    page.get_by_label("Search cases").fill("CONV 256")
    assert listed(page) == page.locator(".case:visible > summary .id").all_inner_texts() == ["conv[n=256]"]
    assert page.get_by_role("status").inner_text() == "1 of 4"


def test_the_atlas_finds_an_operator_by_its_name_dtype_and_release(visit):
    page = visit([load_findings(ATLAS)])
    assert len(page.content().encode()) < 2_000_000
    page.get_by_label("Search operators").fill("torch.unique int64 2.2.2")
    assert listed(page) == ["unique"]
    page.get_by_role("link", name="unique", exact=True).click()
    assert "--torch 2.1.2,2.2.2" in " ".join(page.locator(".case:visible .command").all_inner_texts())


def test_a_link_opens_its_case_also_after_a_reload(visit):
    page = visit([SMALL])
    assert page.locator("#case-add").is_hidden()
    page.get_by_role("link", name="add", exact=True).click()
    assert page.locator("#case-add").is_visible()
    page.reload()
    assert page.locator("#case-add").is_visible()


def test_back_returns_from_a_case_to_the_table(visit):
    page = visit([invented.run(2, 30)], viewport={"width": 1280, "height": 500})
    link = page.locator(".matrix a").nth(20)
    link.scroll_into_view_if_needed()
    before = page.evaluate("scrollY")
    link.click()
    page.wait_for_function("y => scrollY !== y", arg=before)
    page.go_back()
    page.wait_for_function("y => scrollY === y", arg=before)


def test_rows_follow_the_filters_that_the_browser_restores(visit):
    page = visit([SMALL])
    page.get_by_label("Show only").select_option("faster")
    page.goto("about:blank")
    page.go_back()
    page.get_by_text("1 of 4").wait_for()
    assert (page.get_by_label("Show only").input_value(), listed(page)) == ("faster", ["add"])


def test_faster_finds_a_case_that_was_slower_before(visit):
    findings = run_of(
        compared("a", "slower", 2.0, column="2.2.2", against="both"),
        compared("a", "same", 1.0),
        compared("a", "faster", 0.5, base="2.2.2", against="previous"),
    )
    page = visit([findings])
    page.get_by_label("Against the previous release").check()
    page.get_by_label("Show only").select_option("faster")
    assert listed(page) == ["a"]


def test_a_phone_shows_the_verdict_beside_long_labels(visit):
    page = visit(
        [run_of(compared("a", "slower", 2.0, column="2.4.0 PYTORCH_CUDA_ALLOC_CONF=expandable"))],
        viewport={"width": 375, "height": 800},
    )
    boxes = [each.bounding_box() for each in page.locator("td.slower:visible").all()]
    assert boxes and all(box["x"] + box["width"] <= 375 for box in boxes)


def test_the_switch_and_the_cases_work_without_scripts(visit):
    findings = run_of(
        compared("a", "slower", 2.0, column="2.2.2", against="both"),
        compared("a", "same", 1.0),
        compared("a", "faster", 0.5, base="2.2.2", against="previous"),
    )
    page = visit([findings], java_script_enabled=False)
    last = page.locator(".matrix td:last-child:visible")
    assert last.inner_text() == "= 1.00x"
    page.get_by_label("Against the previous release").check()
    assert last.inner_text() == "▼ 0.50x"
    assert page.get_by_role("img", name="Time by column").is_visible()
    assert page.get_by_label("Search cases").is_hidden()


def test_users_text_is_shown_as_it_is(visit):
    text = "</title></pre>\"'><script>alert(1)</script><img src=x>{{ 1 }}"
    info = CaseInfo(id=text, doc=text, source=text, target=text, tags=(text,))
    page = visit([run_of(compared(text, "slower", 2.0, part=text), cases=(info,), warnings=(text,))])
    assert listed(page) == [text]
    assert page.locator(".case pre").first.inner_text() == text
    assert page.locator("script, img").count() == 1
