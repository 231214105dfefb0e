"""Writes docs/options.md from the commands' flags, which `config/settings.py` declares."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from torchmatrix.cli import torchmatrix
from torchmatrix.config.options import MEASURING, declared
from torchmatrix.config.settings import Settings

PAGE = Path(__file__).parents[1] / "docs/options.md"
START = """\
# Options

`tools/options_page.py` writes this page. The first list is for {measuring}.
`list`, `doctor`, `merge`, `report` and `envs` take some of these options too, which their `--help` shows.
"""


def commands(group: click.Group, above: str = "") -> Iterator[tuple[str, click.Command]]:
    """Yield each command that users see, with the words that call it."""
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{above}{name} ")
        elif not command.hidden:
            yield f"{above}{name}", command


def entry(flag: click.Option) -> str:
    """Return a flag's line in a list."""
    choices = "|".join(flag.type.choices) if isinstance(flag.type, click.Choice) else ""
    usage = f"{', '.join([*flag.opts, *flag.secondary_opts])} {flag.metavar or choices}".strip()
    text = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", flag.help or "").strip()
    return f"- `{usage}`: {text}"


def flags_by_commands() -> dict[tuple[str, ...], list[str]]:
    """Return the entries under the commands that take them. A shared flag is worded as its first command has it."""
    shared = {*declared(Settings), "config"}
    entries: dict[tuple[str, str], str] = {}
    takers = defaultdict(list)
    for name, command in commands(torchmatrix):
        for flag in command.params:
            if isinstance(flag, click.Option):
                key = str(flag.name).removesuffix("_").replace("_", "-")
                identity = key, "" if key in shared else name
                entries.setdefault(identity, entry(flag))
                takers[identity].append(name)
    grouped = defaultdict(list)
    for identity, names in takers.items():
        measuring = tuple(name for name in MEASURING if name in names)
        grouped[measuring or tuple(names)].append(entries[identity])
    return grouped


def page() -> str:
    grouped = flags_by_commands()
    sections = [START.format(measuring=listed(MEASURING)), "\n".join(grouped.pop(MEASURING)) + "\n"]
    for names in sorted(grouped, key=len, reverse=True):
        sections.append(f"## {listed(names)}\n\n" + "\n".join(grouped[names]) + "\n")
    return "\n".join(sections)


def listed(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
