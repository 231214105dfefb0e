"""Proposes edits of a call's arguments, from the two signatures and from what the error or the warning names."""

import ast
import difflib
import functools
import re
from collections.abc import Iterator, Sequence

import libcst as cst

from torchmatrix.jobs.fix.proposals import table
from torchmatrix.jobs.fix.proposals.loading import WEIGHTS_ONLY
from torchmatrix.jobs.fix.proposals.site import Call, Described, Site
from torchmatrix.jobs.fix.source import calls
from torchmatrix.jobs.fix.source.edits import Edit, Rewrite
from torchmatrix.jobs.fix.source.reading import code_of, dotted, last_word
from torchmatrix.model import units

_ADVISED = re.compile(r"""\b(\w+)=(True|False|None|-?\d+(?:\.\d+)?|'[^']*'|"[^"]*")""")
_OVERLOADS = re.compile(r"overload of (\w+) is deprecated:\s*\1\((.*?)\)\s*Consider using.*?\1\((.*?)\)", re.S)
_UNKNOWN = Described()


def of_gone(site: Site) -> Iterator[Edit]:
    """Yield the new names of an argument that is gone or deprecated, and then its removal."""
    for call in site.calls:
        old, new = site.releases.before(call.name) or _UNKNOWN, site.releases.after(call.name) or _UNKNOWN
        given = calls.names_of(call.now, _positional(call, old))
        if not (gone := [name for name in given if name and _is_gone(site, call, name, old, new)]):
            continue
        what = f"{_title(call)} {'deprecates' if site.is_warning else 'has no'} {_quoted(gone)} in {site.releases.new}"
        rename = functools.partial(_renamed, parameters=_positional(call, old))
        renamings = [(name, other) for name in gone for other in _successors(site, name, given, old, new)]
        for name, other in renamings:
            change = functools.partial(rename, names={name: other})
            yield site.edit(f"{what}. It is now called `{other}`.", Rewrite(call.node, change))
        removal = Rewrite(call.node, functools.partial(rename, names=dict.fromkeys(gone, "")))
        for name, code in _advised(site, given, new):
            advised = Rewrite(call.node, functools.partial(calls.stating, name=name, code=code))
            yield site.edit(f"{what}, and advises `{name}={code}`.", removal, advised)
        is_exact = all(table.is_harmless(call.name, name) for name in gone)
        yield site.edit(f"{what}, so it is left out.", removal, is_exact=is_exact)


def of_defaults(site: Site) -> Iterator[Edit]:
    """Yield the old value of each default that changed, and both values of a switch that the error names."""
    for call in site.calls:
        old, new = site.releases.before(call.name) or _UNKNOWN, site.releases.after(call.name) or _UNKNOWN
        given = calls.names_of(call.now, _positional(call, old))
        kept = [(name, code) for name, code in old.defaults.items() if name in (new.parameters or ())]
        values = [(name, code) for name, code in kept if new.defaults.get(name) != code]
        values += _advised(site, given, new)
        switches = [name for name, code in new.defaults.items() if code in ("None", "False", "True")]
        values += [(name, code) for name in filter(site.mentions, switches) for code in ("False", "True")]
        for name, code in sorted(dict.fromkeys(values), key=lambda each: not site.mentions(each[0])):
            if name not in (*given, WEIGHTS_ONLY) and code != new.defaults.get(name):
                is_old = old.defaults.get(name) == code
                why = f"was the default in {site.releases.old}" if is_old else "gets past it"
                reason = f"{_title(call)} fails in {site.releases.new}, and `{name}={code}` {why}."
                change = functools.partial(calls.stating, name=name, code=code)
                yield site.edit(reason, Rewrite(call.node, change), is_exact=is_old)


def of_overloads(site: Site) -> Iterator[Edit]:
    """Yield the order that torch asks for where it deprecates one, as of `add_(alpha, other)`."""
    for word, before, after in _OVERLOADS.findall(site.message):
        old, new = ([each.split("=")[0].split()[-1] for each in side.split(",")] for side in (before, after))
        for call in (each for each in site.calls if last_word(each.now.func) == word):
            if len(call.now.args) == len(old) and not any(each.keyword or each.star for each in call.now.args):
                reason = f"{site.releases.new} deprecates this order of the arguments of {word}()."
                change = functools.partial(_reordered, old=old, new=new)
                yield site.edit(reason, Rewrite(call.node, change), is_exact=set(old) <= set(new))


def _title(call: Call) -> str:
    words = (call.name or dotted(call.now.func) or last_word(call.now.func)).split(".")
    return f"{'.'.join(words[-2:] if words[-1] == '__init__' else words[-1:])}()"


def _quoted(names: Sequence[str]) -> str:
    return units.listed([f"`{name}`" for name in names])


def _positional(call: Call, old: Described) -> list[str]:
    return ["self"] * dotted(call.now.func).endswith(".__init__") + old.positional


def _is_gone(site: Site, call: Call, name: str, old: Described, new: Described) -> bool:
    if site.is_warning:
        return site.mentions(name) and name in calls.names_of(call.now, ()) and f"{name}=" not in site.message
    if name in (old.parameters or ()) and new.parameters is not None and not new.takes_any:
        if name not in new.parameters:
            return True
        # The old default, spelled out where only the new one is allowed.
        stated = code_of(call.now.args[calls.names_of(call.now, _positional(call, old)).index(name)].value)
        return site.mentions(name) and stated == old.defaults.get(name) != new.defaults.get(name)
    return bool(re.search(rf"keyword arguments?:? ['\"]?{name}\b", site.message))


def _successors(site: Site, name: str, given: Sequence[str], old: Described, new: Described) -> list[str]:
    """A successor is named beside the argument, has a like name, or is new and has its place."""
    free = [each for each in new.parameters or () if each not in given]
    sentences = re.split(r"(?<=\.)\s+(?=[A-Z])", site.message) if not site.is_warning else [site.message]
    texts = " ".join(each for each in (*sentences, old.notice, new.notice) if re.search(rf"\b{name}\b", each))
    advised = {each for each, _ in _ADVISED.findall(texts)}
    named = [each for each in free if re.search(rf"[`'\"]{each}[`'\"]", texts) and each not in advised]
    fresh = [each for each in free if each not in (old.parameters or ())]
    at = (old.parameters or []).index(name) if name in (old.parameters or ()) else None
    placed = [each for each in fresh if (new.parameters or []).index(each) == at]
    return list(dict.fromkeys([*named, *difflib.get_close_matches(name, fresh), *placed]))


def _advised(site: Site, given: Sequence[str], new: Described) -> list[tuple[str, str]]:
    found = dict.fromkeys(_ADVISED.findall(site.message))
    return [(n, repr(ast.literal_eval(code))) for n, code in found if n in (new.parameters or ()) and n not in given]


def _renamed(call: cst.Call, parameters: Sequence[str], names: dict[str, str]) -> cst.Call:
    """Rename arguments, and drop those without a new name. The positional ones after them get their keywords."""
    given = calls.names_of(call, parameters)
    first = next((at for at, name in enumerate(given) if name in names), len(given))
    for at in reversed(range(first, len(given))):
        if new := names.get(given[at], given[at]):
            call = calls.named(call, at, new)
        elif given[at]:
            call = calls.without(call, at)
    return call


def _reordered(call: cst.Call, old: Sequence[str], new: Sequence[str]) -> cst.Call:
    values, order = {name: arg.value for name, arg in zip(old, call.args, strict=True)}, [*new, *old]
    names = sorted(old, key=order.index)
    call = call.with_changes(args=[a.with_changes(value=values[n]) for a, n in zip(call.args, names, strict=True)])
    for at in reversed([at for at, name in enumerate(names) if "*" in new and order.index(name) > new.index("*")]):
        call = calls.named(call, at, names[at])
    return call
