"""Joins the findings of tests that have one cause: one error or warning at one line, or one class of module."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, get_args

from msgspec.structs import replace

from torchmatrix.model.groups import Group, GroupKind
from torchmatrix.questions.base import Finding, Pair
from torchmatrix.questions.suites import wording


def joined(findings: Iterable[Group]) -> tuple[Group, ...]:
    """Return the groups, the gravest kind first and within a kind the largest."""
    alike: dict[object, list[Group]] = {}
    for each in findings:
        alike.setdefault(_cause(each), []).append(each)
    groups = [replace(own[0], cases=tuple(case for each in own for case in each.cases)) for own in alike.values()]
    groups.sort(key=lambda each: (get_args(GroupKind).index(each.kind), -len(each.cases)))
    return tuple(replace(each, summary=wording.of_group(each)) for each in groups)


def one_for_each_cause(pairs: Sequence[Pair], changes: Callable[[Pair], Sequence[Finding[Any]]]) -> list[Pair]:
    """Return the pairs, without the tests whose changes have the causes of an earlier one."""
    first: dict[object, Pair] = {}
    for pair in pairs:
        groups: list[Any] = [each for found in changes(pair) for each in found.adds.get("groups", ())]
        first.setdefault(tuple(_cause(each) for each in groups if each.kind != "warning") or pair.key, pair)
    return list(first.values())


def _cause(group: Group) -> object:
    place = () if group.kind == "result" else (group.file, group.line)
    return group.kind, group.base, group.column, group.cause, place
