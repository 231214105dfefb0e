"""Proposes the edits of table.toml: those that the releases describe only in prose."""

import functools
import re
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import libcst as cst
import msgspec
from msgspec import Struct

from torchmatrix.jobs.fix.proposals.site import Call, Site
from torchmatrix.jobs.fix.source import calls
from torchmatrix.jobs.fix.source.edits import Edit, Rewrite
from torchmatrix.jobs.fix.source.reading import last_word

_OF_TORCH = re.compile(r"\btorch(?:\.\w+)+(?=\()")


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    """table.toml explains the fields."""

    name: str
    reason: str
    example: str
    when: str = ""
    parameters: str = ""
    becomes: str = ""
    argument: str = ""
    states: dict[str, str] = {}
    drops: str = ""


@functools.cache
def entries() -> list[Entry]:
    listed = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))["entry"]
    return msgspec.convert(listed, list[Entry])


def is_harmless(function: str, argument: str) -> bool:
    """Return whether leaving an argument out is known to change nothing that is computed."""
    return any(each.drops == argument and fnmatchcase(function, each.name) for each in entries())


def of_table(site: Site) -> Iterator[Edit]:
    for call, entry in ((call, entry) for call in site.calls for entry in entries() if not entry.drops):
        is_method = not site.source.qualified(call.node.func) and isinstance(call.now.func, cst.Attribute)
        word = entry.name.rpartition(".")[2]
        is_it = last_word(call.now.func).rstrip("_") == word if is_method else call.name == entry.name
        is_due = re.search(entry.when, site.message) if entry.when else site.mentions(word) or not site.message
        if is_it and is_due and not any(each.node is call.node for edit in site.edits for each in edit.rewrites):
            yield from _edit(site, call, entry, is_method)


def _edit(site: Site, call: Call, entry: Entry, is_method: bool) -> Iterator[Edit]:
    spelled = {name: site.source.spelled(name, call.node) for name in _OF_TORCH.findall(entry.becomes)}
    spellings = {name: each.code for name, each in spelled.items()}

    def change(now: cst.Call) -> cst.BaseExpression:
        for name, code in entry.states.items():
            now = calls.stating(now, name, code)
        if entry.argument:
            at = calls.names_of(now, entry.parameters.split(", ")[is_method:]).index(entry.argument)
            value = calls.filled(entry.becomes, {entry.argument: now.args[at].value}, spellings)
            return now.with_changes(args=[*now.args[:at], now.args[at].with_changes(value=value), *now.args[at + 1 :]])
        values = calls.bound(now, entry.parameters, is_method) if entry.parameters else {"call": now}
        if values is None:
            raise ValueError("the call does not fit")
        return calls.filled(entry.becomes, values, spellings) if entry.becomes else now

    try:
        change(call.now)
    except ValueError:
        return
    yield site.edit(entry.reason, Rewrite(call.node, change), needs=spelled.values(), is_exact=True)
