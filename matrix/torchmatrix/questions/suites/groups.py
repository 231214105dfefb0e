"""Joins the findings of tests that have one cause: one error or warning at one line, or one class of module."""

from collections.abc import Iterable
from typing import get_args

from msgspec.structs import replace

from torchmatrix.model.groups import Group, GroupKind
from torchmatrix.questions.suites import wording


def joined(findings: Iterable[Group]) -> tuple[Group, ...]:
    """Return the groups, the gravest kind first and within a kind the largest."""
    alike: dict[object, list[Group]] = {}
    for each in findings:
        place = () if each.kind == "result" else (each.file, each.line)
        alike.setdefault((each.kind, each.base, each.column, each.cause, place), []).append(each)
    groups = [replace(own[0], cases=tuple(case for each in own for case in each.cases)) for own in alike.values()]
    groups.sort(key=lambda each: (get_args(GroupKind).index(each.kind), -len(each.cases)))
    return tuple(replace(each, summary=wording.of_group(each)) for each in groups)
