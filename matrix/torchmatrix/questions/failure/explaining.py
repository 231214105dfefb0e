"""Shows what changed in the function that raised, from the two installed releases, and tries putting it back."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchmatrix.model import units
from torchmatrix.model.findings import Difference, Experiment
from torchmatrix.model.records import Ended
from torchmatrix.questions.base import Lab, Pair
from torchmatrix.questions.remedies import (
    Remedy,
    changed_defaults,
    compiler_defaults,
    default,
    function_name,
    search,
    signatures,
    switches,
)

_MOST_TRIED = 8
_COMPILERS = ("torch._dynamo", "torch._inductor", "torch._functorch")
# No setting brings back a name or an argument, or changes what a file holds.
_OF_THE_SOURCE = re.compile(
    r"(Type|Attribute|Import|ModuleNotFound|Name|Syntax|Key|Unpickling|FileNotFound)Error\b|.*is now removed"
)
_CAUTION = re.compile(r"(?i)arbitrary code|trusted source|unsafe|insecure|not secure|at your own risk")


def explain(lab: Lab, pair: Pair, gathered: Any) -> dict[str, Any]:
    ended = pair.failures[-1]
    other = pair.base if ended.column == pair.column else pair.column
    runs, fails = (signatures(lab, side, ended.functions) for side in (other, ended.column))
    both = {path: (runs[path], fails[path]) for path in ended.functions if runs.get(path) is not None and path in fails}
    said = [each for path, sides in both.items() for each in _changes(path, *sides, ended)]
    tried = _tried(lab, pair, ended, other, {path: sides for path, sides in both.items() if all(sides)})
    differences = [
        Difference(function_name(path), *(_signature(each) for each in (sides if other == pair.base else sides[::-1])))
        for path, sides in both.items()
        if _signature(sides[0]) != _signature(sides[1])
    ]
    none = (
        "No function at that line has another signature or default."
        if both
        else "No function of a library is named at that line."
    )
    said = said or [none] * (not any(each.workaround for each in tried))
    return {"answer": " ".join(said), "experiments": tried, "differences": differences}


def _signature(function: Mapping[str, Any] | None) -> str:
    return "gone" if function is None else f"({function.get('signature', '...')})"


def _changes(path: str, runs: Mapping[str, Any], fails: Mapping[str, Any] | None, ended: Ended) -> Iterator[str]:
    """Yield the changes that the error or its line names."""
    name, named = function_name(path), set(re.findall(r"\w+", f"{ended.message} {ended.code}"))
    if fails is None:
        if name.rpartition(".")[2] in named:
            yield f"`{name}` is gone from {path.partition(':')[0]} in {ended.column}."
        return
    old, new = runs.get("arguments", ()), fails.get("arguments", ())
    if gone := [f"`{each}`" for each in old if each not in new and each in named]:
        yield f"The argument {units.listed(gone)} of {name}() is gone in {ended.column}."
    if needed := [
        f"`{each}`"
        for each in new
        if each in named and each not in fails["defaults"] and (each not in old or each in runs["defaults"])
    ]:
        yield f"{name}() needs the argument {units.listed(needed)} in {ended.column}."
    for argument, before, now in (each for each in changed_defaults(runs, fails) if each[0] in named):
        yield f"The default of `{argument}` in {name}() is {now!r}, not {before!r}."


def _tried(lab: Lab, pair: Pair, ended: Ended, other: str, both: Mapping[str, tuple[Any, Any]]) -> list[Experiment]:
    """Try the defaults that differ, and those that the error names: a function may work out what None means."""
    named = set(re.findall(r"\w+", ended.traceback.rpartition("\n  File ")[2]))
    suspects = [(path, name, old) for path, sides in both.items() for name, old, _ in changed_defaults(*sides)]
    for path, (_, fails) in both.items():
        for name, now in fails["defaults"].items():
            if name in named and isinstance(now, bool | None):
                suspects += [(path, name, value) for value in (False, True) if value is not now]
    suspects = sorted(dict.fromkeys(suspects), key=lambda each: each[1] not in ended.message)[:_MOST_TRIED]
    steps = pair.check(other).steps if pair.check(other).stopped else None

    def attempt(remedy: Remedy) -> Experiment:
        if error := lab.watch(pair.case, ended.column, remedy.applied(), steps).error:
            return remedy.tried(False, f"It still fails: {error[:200]}")
        said = caution(ended.traceback, both[remedy.default[0]][1]["doc"]) if remedy.default else ""
        return remedy.tried(True, f"{ended.column} then runs." + (f' torch cautions: "{said}"' if said else ""))

    settings = settings_against(lab, (other, ended.column), ended.message, ended.functions)
    return search(itertools.chain((default(*each) for each in suspects), settings), attempt)


def settings_against(lab: Lab, sides: Sequence[str], error: str, functions: Sequence[str]) -> Iterator[Remedy]:
    """Yield the settings that may avoid an error: the compiler's where it was compiling, or else the back ends'."""
    if any(each.startswith(_COMPILERS) for each in functions):
        yield from compiler_defaults(lab, sides)
    elif not _OF_THE_SOURCE.match(error):
        words = set(re.findall(r"[a-z]+", error.lower().replace("onednn", "mkldnn").replace("primitive", "mkldnn")))
        yield from sorted(switches(lab, sides), key=lambda each: words.isdisjoint(each.how.split(".")[2:3]))


def caution(*texts: str) -> str:
    for text in texts:
        sentences = re.split(r"(?<=[.!])\s+", re.sub(r"\x1b\[[\d;]*m|\*\*", "", text))
        if found := [" ".join(each.split()) for each in sentences if _CAUTION.search(each)]:
            return " ".join(found[:2])
    return ""
