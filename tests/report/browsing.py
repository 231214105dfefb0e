"""Starts a real browser, and reads a page as a user would."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ATLAS = Path(__file__).parents[2] / "reports/atlas"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def listed(page):
    return page.locator(".matrix tbody th:visible").all_inner_texts()


def copied(block):
    """What pasting gives after a click on a block's button."""
    page, holder = block.page, block.locator("..")
    holder.get_by_role("button", name="Copy").click()
    holder.get_by_role("button", name="Copied").wait_for()
    field = page.evaluate_handle("document.body.appendChild(document.createElement('textarea'))")
    field.press("ControlOrMeta+V")
    return field.evaluate("field => (field.remove(), field.value)")
