"""A statement that fails or warns, with all that is known about it."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import libcst as cst
import msgspec
from msgspec import Struct

from torchmatrix.jobs.fix.source.edits import Edit, Insert, Rewrite, as_edited
from torchmatrix.jobs.fix.source.reading import Source, Spelled, last_word
from torchmatrix.questions.base import Lab


class Described(Struct, frozen=True):
    """What a release has under a name."""

    origin: str = ""  # the name under which it is defined, or a literal
    module: str = ""  # which must be imported for it, besides its top package
    notice: str = ""  # what it says of its own deprecation
    doc: str = ""
    parameters: list[str] | None = None  # unknown for a function written in C++
    positional: list[str] = []
    defaults: dict[str, str] = {}  # as code
    takes_any: bool = False


class Releases:
    """Asks the two installed releases about dotted names, once for each."""

    def __init__(self, lab: Lab, old: str, new: str) -> None:
        self._lab, self.old, self.new = lab, old, new
        self._known: dict[tuple[str, str], Described | None] = {}

    def look_up(self, column: str, names: Iterable[str]) -> None:
        if lacking := sorted({name for name in names if name and (column, name) not in self._known}):
            found = self._lab.ask(column, {"do": "locate", "names": lacking}).get("names", {})
            self._known |= {(column, name): msgspec.convert(found.get(name), Described | None) for name in lacking}

    def before(self, name: str) -> Described | None:
        self.look_up(self.old, [name])
        return self._known.get((self.old, name))

    def after(self, name: str) -> Described | None:
        self.look_up(self.new, [name])
        return self._known.get((self.new, name))

    def is_gone(self, name: str) -> bool:
        return self.after(name) is None and self.before(name) is not None

    def homes(self, name: str) -> list[str]:
        """Return where else the new release has something of this name."""
        found = self._lab.ask(self.new, {"do": "locate", "group": "homes", "names": [name]})
        return list(found.get("names", {}).get(name, ()))


class Call(NamedTuple):
    node: cst.Call
    now: cst.Call  # with the edits so far
    name: str  # of its function, where that is known


class Site(NamedTuple):
    releases: Releases
    source: Source
    line: int
    edits: Sequence[Edit]
    message: str = ""  # of the error or the warning
    functions: Sequence[str] = ()  # that the line names, each as `module:name`
    is_warning: bool = False

    @property
    def calls(self) -> list[Call]:
        found = [(node, as_edited(node, self.edits)) for node in self.source.at(self.line, cst.Call)]
        calls = [Call(node, now, self._function(now, node)) for node, now in found if isinstance(now, cst.Call)]
        for column in (self.releases.old, self.releases.new):
            self.releases.look_up(column, (each.name for each in calls))
        return calls

    def _function(self, now: cst.Call, node: cst.Call) -> str:
        """A method is known only from the process that called it."""
        word = last_word(now.func)
        named = (each.replace(":", ".") for each in self.functions if each.endswith((f".{word}", f":{word}")))
        return self.source.qualified(now.func) or self.source.qualified(node.func) or next(named, "")

    def mentions(self, word: str) -> bool:
        return bool(word and re.search(rf"\b{re.escape(word)}\b", self.message))

    def spelled(self, name: str, node: cst.CSTNode | None) -> Spelled:
        """Return how to write a name of the new release's at a node."""
        described = self.releases.after(name)
        module = described.module if described else name.rpartition(".")[0]
        found = self.source.spelled(name, node, module)
        is_loaded = not module or self.source.imports(module)
        return found if is_loaded or found.lacking_import else found._replace(lacking_import=f"import {module}")

    def edit(self, reason: str, *rewrites: Rewrite, needs: Iterable[Spelled] = (), is_exact: bool = False) -> Edit:
        """Return an edit at this statement, with the imports that it needs."""
        line = self.source.line_of(rewrites[0].node) if rewrites else self.line
        return Edit(self.source, line, reason, rewrites, self.imports(needs), is_exact, is_optional=self.is_warning)

    def imports(self, needs: Iterable[Spelled], is_near: bool = False) -> list[Insert]:
        lacking = dict.fromkeys(each.lacking_import for each in needs if each.lacking_import)
        last = None if is_near else self.source.last_import(self.line)
        return [insert for code in lacking for insert in ([Insert(last, code)] if last else self.ahead(code))]

    def ahead(self, code: str) -> list[Insert]:
        """Return a statement that runs just before this one, if there is a place for it."""
        nodes = self.source.at(self.line, cst.BaseExpression)  # type: ignore[type-abstract]
        if nodes and (own := self.source.statement_line(nodes[0])):
            return [Insert(own, code, is_after=False)]
        blocks = set(self.source.above(nodes[0])) if nodes else set()
        lines = [each for each in self.source.simple_lines() if next(self.source.above(each)) in blocks]
        return [Insert(each, code) for each in lines if self.source.line_of(each) < self.line][-1:]
