"""Compares the files that two columns wrote. It names a file and a part of it, and never quotes one."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torchmatrix.model.answers import Divergence
from torchmatrix.portable.tolerances import tolerance
from torchmatrix.portable.written import Contents
from torchmatrix.questions.result.printed import AFTER_DRIFT, MARGIN, Line, compare_printed

_UNIQUE = re.compile(r"[0-9a-f]{6,}|\d+")  # the parts of a name that may be a time, a process or a score
_SKETCH_ROUNDING = 1e-13


class File(NamedTuple):
    contents: Contents
    step: int = 0
    file: str = ""  # this and the next are the user's line that wrote it
    line: int = 0


Files = Mapping[str, File]


class Written(NamedTuple):
    compared: int = 0
    is_exact: bool = True
    first: Divergence | None = None
    may_vary: bool = False  # further processes of the column may show that it is no difference
    unread: tuple[str, ...] = ()  # files that differ, and that could not be compared in whole
    shared: tuple[str, ...] = ()  # files that both columns really wrote, each over the other's
    varying: tuple[str, ...] = ()  # files with parts that the baseline does not repeat


class Rules(NamedTuple):
    is_same_build: bool = True  # otherwise a format may have gained or lost a part
    drifts_from: float = math.inf


def compare_written(
    base: Files, column: Files, bases: Sequence[Files], columns: Sequence[Files], rules: Rules
) -> Written:
    """Compare the files. `bases` and `columns` are those of further processes, of which the last has a fast clock."""
    olds = [base, *(_renamed(each, base) for each in bases)]
    news = [column := _renamed(column, base), *(_renamed(each, column) for each in columns)]
    found = [
        _of_file(path, [each.get(path) for each in olds], [each.get(path) for each in news], rules)
        for path in {**base, **column}
    ]
    differing = [each for each in found if each.first]
    first = min(differing, key=lambda each: (each.may_vary, each.first and each.first.step), default=Written())
    return first._replace(
        compared=sum(each.compared for each in found),
        is_exact=all(each.is_exact for each in found),
        unread=tuple(path for each in found for path in each.unread),
        shared=tuple(path for each in found for path in each.shared),
        varying=tuple(path for each in found for path in each.varying),
    )


def _renamed(files: Files, known: Files) -> Files:
    """Give a file the name of a known one that is missing, if the two differ only in their numbers."""
    missing: dict[str, list[str]] = defaultdict(list)
    for path in sorted(known.keys() - files.keys(), reverse=True):
        missing[_UNIQUE.sub("#", path)].append(path)
    return {
        (path if path in known or not (names := missing[_UNIQUE.sub("#", path)]) else names.pop()): files[path]
        for path in sorted(files)
    }


def _of_file(path: str, olds: Sequence[File | None], news: Sequence[File | None], rules: Rules) -> Written:
    old, new = olds[0], news[0]
    writer = new or old
    assert writer

    def differing(may_vary: bool = False, **how: Any) -> Written:
        place = {"step": writer.step, "file": writer.file or None, "line": writer.line or None}
        return Written(1, False, Divergence(phase="file", path=path, **place, **how), may_vary)  # type: ignore[arg-type]

    if "digest" not in writer.contents:
        return Written(shared=(path,))
    if not (old and new):
        if all(olds) and not any(news) and (writer.file or rules.is_same_build):
            return differing(True, kind="shape", differs_in="file")
        return Written(is_exact=False, unread=(path,))
    if old.contents.get("digest") == new.contents["digest"]:
        return Written(1)
    sides = [[each.contents for each in runs if each and "digest" in each.contents] for runs in (olds, news)]
    if not sides[0]:
        return Written(shared=(path,))
    has_drifted = writer.step > rules.drifts_from
    is_exact, varies = True, False
    for name in (each for each in old.contents["tensors"] if each in new.contents["tensors"]):
        before, after = ([each["tensors"][name] for each in side if name in each["tensors"]] for side in sides)
        how, error, allowed = _of_tensor(before, after, has_drifted)
        if how:
            return differing(how["kind"] == "value" and bool(how["noise"]), parameter=name or None, **how)
        is_exact, varies = is_exact and (not error or allowed > 0.5), varies or allowed > 0.5
    names = [{*each["tensors"], *(name for name, _ in each["texts"] if name)} for each in (old.contents, new.contents)]
    lone = set() if old.contents.get("is_log") else names[0] ^ names[1]
    base, column = ([_lines(each, names[0] & names[1], writer.step) for each in side] for side in sides)
    texts = compare_printed(base[0], column[0], base[1:], column[1:], rules.drifts_from)
    if line := texts.new or texts.old:
        kind = "nan" if texts.is_not_finite else "text" if texts.error is None else "value"
        return differing(texts.may_vary, kind=kind, parameter=line.file or None, error=texts.error)
    is_repeated = [len({each["digest"] for each in side}) == 1 for side in sides]
    is_partial = any(each.contents.get("is_partial") for each in (old, new))
    if rules.is_same_build and is_repeated[0] and (lone or is_partial):
        return differing(kind="shape" if lone else "text", differs_in="parts" if lone else "bytes")
    if is_partial or lone & {*old.contents["tensors"], *new.contents["tensors"]}:
        return Written(is_exact=False, unread=(path,))
    return Written(1, is_exact and texts.is_exact, varying=(path,) * bool(varies or texts.varying))


def _lines(contents: Contents, names: set[str], step: int) -> list[Line]:
    """Return the lines, and the values of these names. Numbers in the same place of a list's entries share a spread."""
    return [
        Line(f"{name.replace('.', ' ')} {text}", step, name, is_ordered=contents.get("is_ordered", False))
        for name, text in sorted(contents["texts"], key=lambda each: each[0])
        if not name or name in names
    ]


def _of_tensor(olds: list[Any], news: list[Any], has_drifted: bool) -> tuple[dict[str, Any], float, float]:
    """Return how two sketches differ, if they do, with their distance and its tolerance."""
    (_, _, shape, dtype, *counts, _), (_, _, new_shape, new_dtype, *new_counts, _) = olds[0], news[0]
    if any(each[2] != shape for each in olds):
        return {}, 1.0, math.inf
    for word, before, after in (("shape", shape, new_shape), ("dtype", dtype, new_dtype)):
        if before != after:
            return {"kind": "shape", "differs_in": word, "before": str(before), "after": str(after)}, 1.0, 0.0
    for word, before, after in zip(("nan", "infinite"), counts, new_counts, strict=True):
        if bool(before) != bool(after):
            return {"kind": "nan", "differs_in": word, "before": str(before), "after": str(after)}, 1.0, 0.0
    least = max(tolerance(dtype), tolerance("float32"), AFTER_DRIFT * has_drifted) if tolerance(dtype) else 0.0
    noise = max(_distances(olds))
    if noise > least:  # a column that varies where the baseline does not has changed
        noise = max(noise, *_distances(news))
    error, allowed = max(_distances([olds[0], news[0]])), max(least, MARGIN * noise)
    how = {"kind": "value", "error": error, "noise": noise, "tolerance": allowed}
    return how if error > allowed else {}, error, allowed


def _distances(sketches: Sequence[Any]) -> Iterator[float]:
    """Yield each sketch's relative distance from the first, in the L2 norm."""
    sums, norm, shape, *_ = sketches[0]
    for other_sums, other_norm, other_shape, *_ in sketches:
        error = math.dist(sums, other_sums) / (max(norm, other_norm) or 1.0) if shape == other_shape else 1.0
        yield error if error > _SKETCH_ROUNDING else 0.0
