"""The atlas and its filters, in a real browser."""

from msgspec.structs import replace

from report.browsing import ATLAS, copied, listed
from torchmatrix.loading import load_findings
from torchmatrix.model.sweep import SweepFinding

WHOLE = load_findings(ATLAS)
BEFORE = {bad: good for good, bad in WHOLE.sweep.pairs}
CELLS = "[...document.querySelectorAll('.atlas td')].map(cell => [cell.className, cell.textContent.trim()])"


def finding(operator, variant, bad, ratio=None, **more):
    kind = "slower" if ratio else "result"
    case = f"{operator}[{variant}]"
    return SweepFinding(case=case, operator=operator, good=BEFORE[bad], bad=bad, kind=kind, ratio=ratio, **more)


def atlas_of(*findings):
    operators = dict.fromkeys([*(each.operator for each in findings), "quiet"], (1,) * len(BEFORE))
    return [replace(WHOLE, sweep=replace(WHOLE.sweep, findings=findings, operators=operators))]


SMALL = atlas_of(
    finding("add", "bfloat16", "2.8.0", 9.0),
    finding("mul", "float16", "2.11.0", 8.0),
    finding("div", "float32", "2.5.1", 7.0, fixed_in="2.8.0"),
    finding("sub", "float32", "2.4.0", 6.0),
    finding("mul", "float32", "2.6.0", 5.0, fixed_in="2.11.0"),
    finding("add", "float16", "2.1.2", 4.0, fixed_in="2.4.0"),
    finding("add", "float32", "2.1.2"),
)


def shown(page):
    """The visible cells that say something, by operator and column."""
    headers, *rows = page.locator(".atlas tr:visible").evaluate_all(
        "rows => rows.map(row => [...row.cells].filter(c => c.checkVisibility()).map(c => c.textContent.trim()))"
    )
    cells = {(row[0], header): text for row in rows for header, text in zip(headers[1:], row[1:], strict=True)}
    return {place: text for place, text in cells.items() if text not in ("", "·")}


def test_from_and_to_leave_what_got_worse_between_them_and_was_not_fixed(visit):
    page = visit(SMALL)
    page.get_by_label("From", exact=True).select_option("2.4.0")
    assert listed(page) == ["add", "mul", "div"]
    page.get_by_label("To", exact=True).select_option("2.8.0")
    page.reload()
    assert page.locator(".atlas thead th:visible").all_inner_texts() == ["operator", "worst", "2.5.1", "2.6.0", "2.8.0"]
    assert shown(page) == {
        ("add", "worst"): "9.00x in 2.8.0",
        ("add", "2.8.0"): "▲ 9.00x",
        ("mul", "worst"): "5.00x in 2.6.0",
        ("mul", "2.6.0"): "▲ 5.00x fixed in 2.11.0",
    }
    assert page.locator(".case:visible caption:visible").all_inner_texts() == ["Slower in 2.8.0 than in 2.6.0"]
    assert "1 finding fixed by 2.8.0" in page.locator("#range-note").inner_text()
    assert "compared with 2.4.0" in page.locator(".key").inner_text()


def test_a_from_that_passes_to_opens_the_range_again(visit):
    page = visit(SMALL, fragment="#to=2.4.0")
    page.get_by_label("From", exact=True).select_option("2.8.0")
    assert (page.get_by_label("To", exact=True).input_value(), listed(page)) == ("", ["mul"])


def test_all_filters_must_match_one_finding_and_on_whole_words(visit):
    page = visit(SMALL)
    asked = {
        ("2.8.0", "result"): [],
        ("2.1.2", "result"): ["add"],
        ("float16 2.8.0", ""): [],
        ("2.1", ""): ["add"],
        ("1.2", ""): [],
        ("2.6", "unfixed"): [],
        ("float16", ""): ["mul", "add"],
        ("quiet", ""): ["quiet"],
    }
    found = {}
    for search, kind in asked:
        page.get_by_label("Search operators").fill(search)
        page.get_by_label("Show only").select_option(kind)
        found[search, kind] = listed(page)
    assert found == asked


def test_a_cell_shows_the_findings_that_match_and_counts_a_hidden_one(visit):
    assert shown(visit(SMALL, fragment="#search=add+float16")) == {
        ("add", "worst"): "4.00x in 2.1.2",
        ("add", "2.1.2"): "▲ 4.00x fixed in 2.4.0",
        ("add", "2.8.0"): "1 hidden",
    }


def test_a_cell_names_a_fix_only_if_it_holds_for_all_its_findings(visit):
    runs = atlas_of(
        *(finding(name, "a", "2.1.2", 3.0, fixed_in="2.4.0") for name in ("all", "late", "variant", "result")),
        finding("all", "b", "2.1.2", 2.0, fixed_in="2.4.0"),
        finding("late", "b", "2.1.2", 2.0, fixed_in="2.11.0"),
        finding("variant", "b", "2.1.2", 2.0),
        finding("result", "a", "2.1.2"),
    )
    for page in (visit(runs, java_script_enabled=False), visit(runs, fragment="#search=2.1.2")):
        assert {name: text for (name, column), text in shown(page).items() if column == "2.1.2"} == {
            "all": "▲ 3.00x fixed in 2.4.0",
            "late": "▲ 3.00x fixed by 2.11.0",
            "variant": "▲ 3.00x 1 of 2 fixed",
            "result": "▲ 3.00x ≠ result 1 of 2 fixed",
        }


def test_the_whole_atlas_answers_an_upgrade_on_a_phone_and_comes_back_as_it_was(visit):
    page = visit([WHOLE], viewport={"width": 375, "height": 800})
    assert len(page.content().encode()) < 2_000_000
    as_written = page.evaluate(CELLS)
    page.evaluate("location.hash = 'from=2.4.0&to=2.8.0'")
    page.get_by_text("128 of 626").wait_for()
    assert page.locator(".atlas tbody th:visible").first.inner_text() == "Tensor.exponential_"
    assert page.locator(".framed").evaluate("frame => frame.scrollWidth <= frame.clientWidth")
    page.go_back()
    page.get_by_text("128 of 626").wait_for(state="detached")
    assert page.evaluate(CELLS) == as_written
    page.locator("#search").fill("torch.unique int64 2.2.2")
    assert listed(page) == ["unique"]
    page.locator(".atlas a:visible").click()
    assert "--torch 2.1.2,2.2.2" in page.locator(".case .command:visible").inner_text()


def test_users_text_stays_text_when_it_is_filtered(visit):
    text = "\"'></script><img/src=x>"
    (findings,) = atlas_of(finding(text, text, "2.8.0", 2.0, fixed_in=text))
    pairs = (("2.6.0", "2.8.0"), ("2.8.0", text))
    page = visit([replace(findings, sweep=replace(findings.sweep, pairs=pairs, operators={text: (1, 1)}))])
    page.get_by_label("Search operators").fill(text)
    assert shown(page) == {(text, "2.8.0"): f"▲ 2.00x fixed in {text}"}
    assert page.locator("script, img").count() == 1


def test_a_phone_shows_failures_and_changed_results_without_scrolling_sideways(visit):
    fails = replace(finding("pow", "int64", "2.16.0"), kind="fails", note="RuntimeError: gone")
    runs = atlas_of(*SMALL[0].sweep.findings, fails)
    for scripts in (True, False):
        page = visit(runs, "#search=t" * scripts, viewport={"width": 375, "height": 800}, java_script_enabled=scripts)
        assert "RuntimeError: gone" in page.locator("#broken").inner_text()
        for words in ("fails in 2.16.0", "≠ result in 2.1.2"):
            box = page.locator("td.worst").get_by_text(words).bounding_box()
            assert box["x"] + box["width"] <= 375


def test_the_command_is_that_of_the_variant_that_is_searched_for_or_chosen(visit):
    dtypes = ("float32", "bfloat16", "int64")
    page = visit(atlas_of(*(finding("add", each, "2.8.0", 2.0, statement=f"add({each})") for each in dtypes)))
    command = page.locator(".case .command")
    assert command.inner_text().endswith("'add(float32)'")
    page.get_by_label("int64").check()
    assert copied(command).endswith("'add(int64)'")
    page.get_by_label("Search operators").fill("bf16")
    assert command.inner_text().endswith("'add(bfloat16)'")
    assert page.locator(".case tbody th:visible").all_inner_texts() == ["bfloat16"]


def test_search_takes_the_names_that_people_type(visit):
    names = ("layer_norm", "batch_norm", "cross_entropy", "max_pool2d", "max_pool3d")
    variants = zip(names, ("bfloat16", "float16", "float32", "float32", "float64"), strict=True)
    page = visit(atlas_of(*(finding(f"torch.nn.functional.{name}", dtype, "2.8.0", 2.0) for name, dtype in variants)))
    asked = {
        "LayerNorm": "layer_norm",
        "torch.nn.LayerNorm bf16": "layer_norm",
        "fp16": "batch_norm",
        "nn.BatchNorm2d half": "batch_norm",
        "CrossEntropyLoss": "cross_entropy",
        "MaxPool2d": "max_pool2d",
    }
    for search, name in asked.items():
        page.get_by_label("Search operators").fill(search)
        assert listed(page) == [f"F.{name}"], search
