"""Reads code blocks and commands out of the manual."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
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


def is_there(page, anchor=""):
    """Whether a link's file exists, and has the heading that GitHub gives that anchor."""
    if not anchor or not page.exists():
        return page.exists()
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.M)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def documented_flags():
    """Every flag that stands in a code span or a shell block of the manual."""
    code = " ".join(span for page in PAGES for span in re.findall(r"`+([^`]+)`+", page.read_text()))
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*[a-z]\b|-k\b", code))


def verdict_rows(text):
    """The headings of a table of verdicts as the terminal prints it, and each row's name and verdict."""
    lines = text[text.index("case  ") :].partition("\n\n")[0].splitlines()
    # A long name has a line of its own, above its figures.
    joined = re.sub(r"(?m)^( *\S+(?: \S+)*)\n", r"\1  ", "\n".join(lines)).splitlines()
    headings, *rows = (re.split(r"\s{2,}", line.strip()) for line in joined)
    return headings, {row[0]: row[-1] for row in rows}
