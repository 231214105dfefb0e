"""Writes a measured remedy as source: a setting once after the imports, and a default at each of its calls."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence

import libcst as cst

from torchmatrix.jobs.fix.proposals.site import Releases, Site
from torchmatrix.jobs.fix.source import calls
from torchmatrix.jobs.fix.source.edits import Edit, Insert, Rewrite
from torchmatrix.jobs.fix.source.reading import Source, last_word
from torchmatrix.questions.remedies import function_name

_NAME = re.compile(r"[\w.]+")
_LOADED_ON_DEMAND = re.compile(r"torch\._\w+\.config")


def setting(releases: Releases, program: Source, statements: Sequence[str], why: str) -> Iterator[Edit]:
    """`why` is a sentence that says what the statements do in the new release."""
    if not (last := program.last_import()):
        return
    inserts = []
    for statement in statements:
        name = _NAME.findall(statement)[0]
        top = program.spelled(name.partition(".")[0], last.body[-1])
        modules = [top.lacking_import, *(f"import {each}" for each in _LOADED_ON_DEMAND.findall(name))]
        inserts += [Insert(last, code) for code in modules if code]
        code = top.code + statement.removeprefix(name.partition(".")[0])
        inserts.append(
            Insert(last, code, comment=why * (statement is statements[0]), guard=_guard(releases, name, top.code))
        )
    yield Edit(program, program.line_of(last), f"{why} `{'; '.join(statements)}` is set once.", (), inserts)


def _guard(releases: Releases, name: str, top: str) -> str:
    """Return the test for the first part of a name that the old release lacks."""
    words = name.split(".")
    prefixes = [".".join(words[:depth]) for depth in range(2, len(words) + 1)]
    releases.look_up(releases.old, prefixes)
    for lacking in (each.split(".") for each in prefixes if not releases.before(each)):
        return f'hasattr({".".join([top, *lacking[1:-1]])}, "{lacking[-1]}")'
    return ""


def default(sites: Iterable[Site], function: str, argument: str, code: str, why: str) -> Iterator[Edit]:
    """Yield the argument at each call of a function, which is given as `module:name`, that does not state it."""
    title = function_name(function)
    for site in sites:
        described = site.releases.after(function.replace(":", "."))
        for node in site.source.at(site.line, cst.Call):
            is_it = last_word(node.func) in (title.rpartition(".")[2], function.rpartition(".")[2])
            is_it = is_it or site.source.qualified(node.func).rpartition(".")[2] == title.rpartition(".")[2]
            if is_it and argument not in calls.names_of(node, described.positional if described else ()):
                change = functools.partial(calls.stating, name=argument, code=code)
                reason = f"{why} The default of `{argument}` in {title}() was {code}."
                yield site.edit(reason, Rewrite(node, change))._replace(replaces=(node, argument))
