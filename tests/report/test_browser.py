"""The page in a real browser, opened from a file."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from msgspec.structs import replace

from report import invented
from report.browsing import ATLAS, copied, listed
from report.invented import compared, run_of
from torchmatrix.loading import load_findings
from torchmatrix.model.results import CaseInfo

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

# The words that lie on two lines. A longer one may be wider than a phone's column.
BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
    const words = /(?<= )--?[a-z]+|(?<![a-z])[a-z]{2,14}(?![a-z])|\\d[\\d.]+\\d/gi;
    while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(words)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
}"""


def part_of_the_atlas():
    """The checks of accessibility take a minute on all of it."""
    whole = load_findings(ATLAS)
    findings = (*whole.sweep.findings[:10], *whole.sweep.findings[-10:])
    operators = dict(list(whole.sweep.operators.items())[:5])
    return replace(whole, sweep=replace(whole.sweep, findings=findings, operators=operators))


def long_names():
    case, word = "attention.scaled_dot_product_attention[dtype=bfloat16,layout=channels_last]", "x" * 120
    slower = (compared(name, "slower", 2.0, part=word, column=f"2.4.0 {word}") for name in (case, word))
    return [run_of(*slower, cases=(CaseInfo(id=case, tags=(word,)), CaseInfo(id=word, doc=word)))]


def on_a_phone(visit, runs):
    page = visit(runs, viewport={"width": 375, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }")
    return page


@pytest.mark.parametrize(("scheme", "width"), [pytest.param("light", 1280, marks=pytest.mark.slow), ("dark", 375)])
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


def test_search_takes_whole_words_or_else_part_of_a_name(visit):
    add, addmm, small, large = cases = ("add[float16]", "addmm[bfloat16]", "conv2d[n=256]", "conv2d[n=2560]")
    page = visit([run_of(*(compared(case, "same", 1.0) for case in cases))])
    asked = {"float16": {add}, "256": {small}, "add": {add}, "conv": {small, large}, "dmm": {addmm}, "[n=256]": {small}}
    found = {}
    for search in asked:
        page.get_by_label("Search cases").fill(search)
        found[search] = set(listed(page))
    assert found == asked


def test_the_view_survives_a_reload_and_travels_in_a_link(visit):
    runs = [
        run_of(
            *(compared(case, "same", 1.0, column="2.2.2", against="both") for case in ("a&1", "a&2", "a&3", "b")),
            *(compared(case, "same", 1.0) for case in ("a&1", "a&2", "a&3", "b")),
            *(compared(case, "faster", 0.5, base="2.2.2", against="previous") for case in ("a&1", "a&3", "b")),
        )
    ]
    page = visit(runs)
    page.get_by_label("Against the previous release").check()
    page.get_by_label("Search cases").fill("a&")
    page.get_by_label("Show only").select_option("faster")
    page.get_by_role("button", name="case").dblclick()
    page.get_by_role("table").get_by_role("link", name="a&1").click()
    page.reload()
    for each in (page, visit(runs, fragment=page.evaluate("location.hash"))):
        assert listed(each) == ["a&3", "a&1"]
        assert each.get_by_label("Search cases").input_value() == "a&"
        assert each.locator(".case[open]:visible > summary .id").all_inner_texts() == ["a&1"]


def test_a_link_to_what_the_report_lacks_shows_all_of_it(visit):
    page = visit([SMALL], fragment="#case-gone&kind=none&sort=99&against=%&from=2.4.0")
    assert listed(page) == listed(visit([SMALL]))


@pytest.mark.parametrize("clipboard", ["", "Object.defineProperty(navigator, 'clipboard', {})"])
def test_every_block_of_code_has_a_button_that_copies_it(visit, clipboard):
    findings = invented.bisected()
    page = visit([findings])
    page.evaluate(f"() => {{ {clipboard} }}")
    assert page.locator("pre").count() == page.locator("pre + button").count()
    assert copied(page.locator(".explanation pre")).rstrip() == findings.explanation.reproducer.rstrip()
    assert copied(page.locator(".next .command")) == "pip install torch==2.1.1"


def test_a_phone_shows_a_bisections_next_step_at_once_and_all_of_each_table(visit):
    page = on_a_phone(visit, [invented.bisected()])
    assert page.get_by_text("pip install torch==2.1.1").bounding_box()["y"] < 800
    boxes = [each.bounding_box() for each in page.locator("#bisection .data td").all() if each.is_visible()]
    assert boxes and all(box["x"] + box["width"] <= 375 for box in boxes)
    assert page.locator(".scroll").evaluate_all("all => all.filter(e => e.scrollWidth > e.clientWidth + 1).length") == 0


@pytest.mark.parametrize("name", [*PAGES, "long names"])
def test_a_phone_breaks_no_word_in_the_middle(visit, name):
    page = on_a_phone(visit, PAGES.get(name, long_names)())
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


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


def test_back_from_another_page_restores_the_filters(visit):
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
    assert copied(page.locator(".case pre").first) == text
