"""Numbers a program's processes as the user reads them."""

from __future__ import annotations

from typing import Any, Iterable, Mapping

FIRST = ""  # the name of the process that runs the target
ANY_OTHER = "*"  # among a turn's orders: for a process that has none under its name


def numbers(replies: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """Return by name each process's rank, or else its place in the order of starts. The first process is 0.

    `train#2` leaves a number for `train#1`, which may still be starting when the program fails.
    """
    every = {each.get("name", FIRST): each for each in replies}
    found = {name: each["rank"] for name, each in every.items() if each.get("rank") is not None}
    others: dict[str, None] = {}
    for name in sorted(every.keys() - found.keys() - {FIRST}, key=lambda name: (every[name]["started_s"], name)):
        kind, _, count = name.rpartition("#")
        earlier = (f"{kind}#{each}" for each in range(1, int(count) if count.isdigit() else 0))
        others.update(dict.fromkeys([*(each for each in earlier if each not in every), name]))
    after = max(found.values(), default=0) + 1
    return {FIRST: 0, **found, **{name: number for number, name in enumerate(others, after)}}
