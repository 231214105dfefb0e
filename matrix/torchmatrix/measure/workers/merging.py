"""Makes one last reply of those of all a program's processes, as if it had only one.

The process with the best steps leads. What the others saw is placed at the same step of the leader's time.
"""

import bisect
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torchmatrix.measure.workers.summed_memory import summed
from torchmatrix.model.answers import QUESTIONS
from torchmatrix.portable.boundaries import leader, shows_a_model
from torchmatrix.portable.names import UNFOLLOWED
from torchmatrix.portable.processes import numbers

Reply = Mapping[str, Any]
Moving = Callable[[float], float]
_OF_A_FAILURE = ("error", "type", "module", "place", "functions", "frames", "traceback", "advice")
_OF_THE_LEADER = ("passes", "shapes", "regions", "transfers", "compiled_s")


def computes(reply: Reply) -> bool:
    """Return whether a process has called a model or taken a step, which a launcher has not."""
    return bool(reply.get("calls_model") or reply.get("steps_s") or shows_a_model(reply.get("passes", {})))


def merged(first: Reply, others: Sequence[Reply], failure: Reply | None, boundary: str) -> dict[str, Any]:
    every = [first, *sorted(others, key=lambda each: (each.get("rank") or 0, each["started_s"]))]
    computing = [each for each in every if computes(each)]
    boundary = boundary or _boundary(computing or [first])
    stamps = {each["name"]: _stamps_s(each, boundary) for each in every}
    lead = max(computing or [first], key=lambda each: len(stamps[each["name"]]))
    lead = failure if failure and stamps[failure["name"]] else lead
    steps_s = _slowest([each["steps_s"] for each in every if each.get("steps_s")])
    steps_s = steps_s[: len(lead["steps_s"])] if lead is failure else steps_s
    lead_s = list(itertools.accumulate(steps_s)) or stamps[lead["name"]]
    moved = [(each, _moving(stamps[each["name"]], lead_s)) for each in every]
    named = numbers([each for each in every if each is failure or computes(each) or each.get("printed")])
    whole = {
        **first,
        **{name: lead[name] for name in _OF_THE_LEADER if name in lead},
        **{name: any(each.get(name) for each in every) for name in ("has_compiled", "used_device")},
        **{name: sorted({e for each in every for e in each.get(name, ())}) for name in ("left_at", "failed_helpers")},
        "steps_s": steps_s,
        "processes": len(computing),
        "watched": _watched(moved, lead, named),
        "late": _late(every, lead),
        "sources": {name: digest for each in every for name, digest in each.get("sources", {}).items()},
        "gaps": _joined(each.get("gaps", {}) for each in every),
        **(_printed(moved, named) if "printed" in first else {}),
    }
    if "seconds" in first:
        importing_s = min(_importing_s(others), max(0.0, first["seconds"] - sum(steps_s)))
        whole |= {"seconds": first["seconds"] - importing_s, "import_s": first["import_s"] + importing_s}
    if failure:
        whole = {name: each for name, each in whole.items() if name not in (*_OF_A_FAILURE, "done", "stopped")}
        whole |= {name: failure[name] for name in _OF_A_FAILURE if name in failure}
    if "error" in whole and (failure or (computes(first) and len(computing) > 1)):
        whole["process"] = named[(failure or first)["name"]]
    return whole


def with_gaps(reply: Reply, unfollowed: Sequence[str]) -> dict[str, Any]:
    if "last" in reply:
        return {"last": with_gaps(reply["last"], unfollowed)}
    gaps = {question: dict.fromkeys(unfollowed, UNFOLLOWED) for question in QUESTIONS if "error" not in reply}
    return {**reply, "gaps": _joined([reply.get("gaps", {}), gaps])} if unfollowed else dict(reply)


def _joined(gaps: Iterable[Mapping[str, Mapping[str, str]]]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for question, causes in (entry for each in gaps for entry in each.items()):
        found.setdefault(question, {}).update(causes)
    return found


def _boundary(every: Sequence[Reply]) -> str:
    """Return the best boundary of any process. One that has ended its steps does not give way to a later one."""
    best = [
        (name, each["passes"][name]) for each in every if (name := leader(each.get("passes", {}), "stopped" in each))
    ]
    return leader(dict(sorted(best, key=lambda each: each[1]["count"])), goes_on=False)


def _stamps_s(reply: Reply, boundary: str) -> list[float]:
    passes = reply.get("passes", {}).get(boundary)
    return passes["stamps_s"] if passes else list(itertools.accumulate(reply.get("steps_s", ())))


def _slowest(every: Sequence[Sequence[float]]) -> list[float]:
    """Return the steps of whichever process is furthest behind.

    The longest of each step would count twice what one rank waits in this step and another in the next. The first is
    the shortest, since a longer one has waited for another process's imports.
    """
    since_first_s = [list(itertools.accumulate(each[1:], initial=0.0)) for each in every]
    steps_s = [min(each[0] for each in every)] if every else []
    for step in range(1, max(map(len, every), default=0)):
        going = [each for each in since_first_s if len(each) > step]
        steps_s.append(max(each[step] for each in going) - max(each[step - 1] for each in going))
    return steps_s


def _moving(own_s: Sequence[float], lead_s: Sequence[float]) -> Moving:
    """Return a function that takes a moment of one process to the same share of the same step of the leader."""
    own_s, lead_s = [0.0, *own_s[: len(lead_s)]], [0.0, *lead_s]

    def moved(at_s: float) -> float:
        step = max(1, bisect.bisect_left(own_s, at_s))
        if step == len(own_s):
            return lead_s[step - 1] + at_s - own_s[-1]
        share = (at_s - own_s[step - 1]) / (own_s[step] - own_s[step - 1] or 1)
        return min(lead_s[step], lead_s[step - 1] + share * (lead_s[step] - lead_s[step - 1]))

    return moved


def _importing_s(others: Sequence[Reply]) -> float:
    """Return for how long any of them was importing libraries, which each does at its start."""
    total_s = until_s = 0.0
    for start_s, import_s in sorted((each["span_s"][0], each["own_import_s"]) for each in others if "span_s" in each):
        total_s += max(0.0, start_s + import_s - max(start_s, until_s))
        until_s = max(until_s, start_s + import_s)
    return total_s


def _printed(moved: Sequence[tuple[Reply, Moving]], named: Mapping[str, int]) -> dict[str, Any]:
    lines = [
        (text, move(at_s), *rest, named[each["name"]])
        for each, move in moved
        for text, at_s, *rest in each.get("printed", ())
    ]
    counts, checksums = zip(*(each.get("unkept", (0, 0)) for each, _ in moved), strict=True)
    return {"printed": lines, "unkept": (sum(counts), sum(checksums))}


def _watched(moved: Sequence[tuple[Reply, Moving]], lead: Reply, named: Mapping[str, int]) -> dict[str, Any]:
    def seen_by(watcher: str) -> list[tuple[Reply, Any, Moving]]:
        return [(each, seen, move) for each, move in moved if (seen := each.get("watched", {}).get(watcher))]

    found = {**moved[0][0].get("watched", {}), **lead.get("watched", {})}
    if warned := seen_by("warned"):
        found["warned"] = [[*key, move(at_s)] for _, seen, move in warned for *key, at_s in seen]
    if compiling := seen_by("compiling"):
        found["compiling"] = _compiling(compiling, named)
    if memory := seen_by("memory"):
        counted = {pid for _, seen, _ in memory for pid in seen["counted"]}  # as another's workers
        memory = [(each, seen, move) for each, seen, move in memory if computes(each) or seen["pid"] not in counted]
        memory.sort(key=lambda each: each[0] is not lead)
        found["memory"] = summed(
            [({**seen, "at_s": [*map(move, seen["at_s"])]}, e["span_s"]) for e, seen, move in memory]
        )
        found["memory"]["by_process"] = [
            (named[each["name"]], max(seen["host_peak"]) + max(seen["helpers"]), max(seen["allocated_peak"]))
            for each, seen, _ in memory
            if each["name"] in named and computes(each)
        ]
    return found


def _compiling(every: Sequence[tuple[Reply, Any, Moving]], named: Mapping[str, int]) -> dict[str, Any]:
    """Add up the counts. The time is the slowest process's, since they compile side by side."""
    slowest = max((seen for _, seen, _ in every), key=lambda seen: sum(each["seconds"] for each in seen["events"]))
    events = [
        {**event, "at_s": move(event["at_s"]), "is_nested": event["is_nested"] or seen is not slowest}
        for _, seen, move in every
        for event in seen["events"]
    ]
    skipped = [seen["skipped_cuda_graphs"] for _, seen, _ in every]
    return {
        **slowest,
        **{name: sum(seen[name] for _, seen, _ in every) for name in ("graphs", "kernels")},
        "events": sorted(events, key=lambda each: each["at_s"]),
        "breaks": list({tuple(each[:2]): each for _, seen, _ in every for each in seen["breaks"]}.values()),
        "gave_up": any(seen["gave_up"] for _, seen, _ in every),
        "skipped_cuda_graphs": None if None in skipped else sum(skipped),
        "by_process": [(named.get(each["name"], 0), seen["graphs"], len(seen["breaks"])) for each, seen, _ in every],
    }


def _late(every: Sequence[Reply], lead: Reply) -> dict[str, Any]:
    """A line has run if any process has run it. Only the first process offers its saved files."""
    own = every[0].get("late", {})
    found: dict[str, Any] = own | {
        name: each for name, each in lead.get("late", {}).items() if name not in ("saves", "loaded")
    }
    if "statements" in found:
        statements = [each for reply in every for each in reply.get("late", {}).get("statements", ())]
        by_place = {(each[0], each[1]): each for each in statements} | {(e[0], e[1]): e for e in statements if e[2]}
        lines = (tuple(each) for reply in every for each in reply.get("late", {}).get("lines", ()))
        found |= {"statements": list(by_place.values()), "lines": list(dict.fromkeys(lines))}
    return found
