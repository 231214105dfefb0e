"""Reads code blocks and commands out of the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SESSIONS = {"matrix": "run", "bisect": "bisect", "report": "report"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    """The arguments of each `torchmatrix` command, also where it is run through nox."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["torchmatrix"]:
            yield words[1:]
        elif words[:2] == ["nox", "-s"] and words[2] in SESSIONS:
            yield [SESSIONS[words[2]], *words[4:]]
