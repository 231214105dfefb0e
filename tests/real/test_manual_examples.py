"""The manual's examples on real releases."""

import shutil

import pytest

from fakes.command import all_reached, parts
from fakes.manual import ROOT, blocks, commands, verdict_rows

pytestmark = [pytest.mark.real, pytest.mark.slow, pytest.mark.timeout(1800)]


def test_the_cases_page(real_command):
    target = real_command.write("my_cases.py", blocks(ROOT / "docs/cases.md", "python")[0])
    arguments = ("run", target, "--threads", "1", "--threshold", "100", "--out", "run")
    results = real_command.until(all_reached, *arguments, budget_s=12)
    assert [cell["status"] for cell in results["cells"]] == [*["ok"] * 4, "skipped", *["ok"] * 3]
    assert {"forward", "backward"} <= set(parts(results, "train"))


def test_the_walkthroughs_first_command(real_command):
    page = ROOT / "docs/slower-after-an-upgrade.md"
    assert blocks(page, "python") == [(ROOT / "docs/examples/count_labels.py").read_text()]
    shutil.copy(ROOT / "docs/examples/count_labels.py", real_command.folder)
    headings, rows = verdict_rows(real_command(*next(commands(page))))
    shown_headings, shown_rows = verdict_rows(blocks(page, "text")[0])
    assert headings == shown_headings
    assert rows.items() >= shown_rows.items()
