import pytest

from report.browsing import chromium
from torchmatrix.report.formats import render


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report. The test fails if the page logs anything or asks for anything."""
    path, pages, unwanted = tmp_path / "report.html", [], []
    address = path.as_uri()

    def visit(runs, fragment="", **options):
        path.write_text(render("html", runs), encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: unwanted.append(happening))
        page.on("request", lambda request: request.url.partition("#")[0] == address or unwanted.append(request.url))
        page.goto(address + fragment)
        return page

    yield visit
    for page in pages:
        page.close()
    assert unwanted == []
