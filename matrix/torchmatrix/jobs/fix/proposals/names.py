"""Proposes the successor of a name that has moved, is gone or is deprecated, at its use or at its import."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from torchmatrix.jobs.fix.proposals.site import Described, Site
from torchmatrix.jobs.fix.source import calls
from torchmatrix.jobs.fix.source.edits import Edit, Insert, Rewrite
from torchmatrix.jobs.fix.source.reading import Source, Spelled, code_of, dotted, imported_names

# A name in a sentence, with the arguments that it may be shown with: torch.amp.autocast('cuda', args...)
_NAMED = re.compile(r"(?:\b((?:torch|nn)\.[\w.]*\w)|`(\w+)(?![\w.]))(?:\(([^()]*)\))?")
_THE_SAME_ARGUMENTS = "args..."


class Successor(NamedTuple):
    name: str  # or a literal
    why: str
    is_exact: bool = False
    arguments: Sequence[str] = ()  # to be added to the call's own
    is_call: bool = False  # a value has become a function

    @property
    def is_name(self) -> bool:
        return bool(re.fullmatch(r"[A-Za-z_]\w*(\.\w+)+", self.name))


def of_uses(site: Site) -> Iterator[Edit]:
    source, releases = site.source, site.releases
    uses = [each for each in _uses(source, source.at(site.line, cst.BaseExpression)) if _is_free(site, each[0])]  # type: ignore[type-abstract]
    for column in (releases.old, releases.new):
        releases.look_up(column, (name for _, name in uses))
    for node, name in uses:
        is_named = site.mentions(name.rpartition(".")[2]) and (site.is_warning or "deprecated" in site.message)
        for each in successors(site, name) if is_named or releases.is_gone(name) else ():
            if each.arguments and not _call_of(source, node):
                continue
            rewrites, spelled = _used(site, node, each)
            yield site.edit(_reason(site, name, each), *rewrites, needs=[spelled], is_exact=each.is_exact)


def of_imports(site: Site) -> Iterator[Edit]:
    """Yield an import with each name that is gone taken from its new place, or else replaced wherever it is used."""
    source = site.source
    nodes: list[cst.Import | cst.ImportFrom] = [
        *source.at(site.line, cst.ImportFrom),
        *source.at(site.line, cst.Import),
    ]
    for node in nodes:
        names = (
            imported_names(node) if isinstance(node, cst.ImportFrom) else [(e, e.evaluated_name) for e in node.names]
        )
        gone = [(alias, name) for alias, name in names if site.releases.is_gone(name)]
        if not gone or not (line := source.statement_line(node)) or not _is_free(site, node):
            continue
        found = [_in_place_of(site, line, alias, name, isinstance(node, cst.Import)) for alias, name in gone]
        if parts := [each for each in found if each]:
            mended = [alias.evaluated_name for (alias, _), each in zip(gone, found, strict=True) if each]
            rewrites = [Rewrite(node, functools.partial(_without, names=mended))]
            rewrites += [rewrite for each in parts for rewrite in each.rewrites]
            inserts = [insert for each in parts for insert in each.inserts]
            reason = " ".join(each.reason for each in parts)
            yield Edit(source, source.line_of(node), reason, rewrites, inserts, all(each.is_exact for each in parts))


def successors(site: Site, name: str) -> Iterator[Successor]:
    """Yield the same object under another name, what the releases advise, and what has the name elsewhere."""
    releases = site.releases
    old, new = releases.before(name), releases.after(name)
    same = Successor(old.origin if old and not new else "", f"which {releases.old} has as the same object", True)
    is_there = bool(same.name) and (not same.is_name or releases.after(same.name) is not None)
    if is_there and "._" not in same.name:
        yield same
    text = " ".join([site.message, *(each.notice for each in (old, new) if each)])
    advised = list(_advised(name, text))
    releases.look_up(releases.new, (each.name for each in advised))
    advised = [each for each in advised if releases.after(each.name)]
    yield from sorted(advised, key=lambda each: (not each.is_exact, releases.before(each.name) is None))
    if not new:
        homes = (Successor(each, "where it now is", each == same.name) for each in releases.homes(name))
        yield from sorted(homes, key=lambda each: ("._" in each.name, not each.is_exact))


def _advised(name: str, text: str) -> Iterator[Successor]:
    seen = {name}
    for found in _NAMED.finditer(text):
        full = re.sub(r"^nn\.", "torch.nn.", found[1]) if found[1] else f"{name.rpartition('.')[0]}.{found[2]}"
        given = [each.strip() for each in (found[3] or "").split(",")]
        if full not in seen and not name.startswith(f"{full}."):
            seen.add(full)
            is_template = _THE_SAME_ARGUMENTS in given
            arguments = [each for each in given if each != _THE_SAME_ARGUMENTS] if is_template else []
            yield Successor(full, "as torch advises", is_template, arguments, is_call=found[3] == "")


def _reason(site: Site, name: str, successor: Successor) -> str:
    releases = site.releases
    state = "deprecated" if releases.after(name) else "gone"
    private = " That name is private, and may change again." * ("._" in successor.name)
    lacking = f" {releases.old} does not have it." * (successor.is_name and not releases.before(successor.name))
    return f"`{name}` is {state} in {releases.new}. It becomes `{successor.name}`, {successor.why}.{private}{lacking}"


def _uses(source: Source, nodes: Sequence[cst.CSTNode]) -> list[tuple[cst.CSTNode, str]]:
    """Return the whole dotted names among these nodes that stand for something imported."""
    found = []
    for node in filter(dotted, nodes):
        above = list(source.above(node))
        is_part = isinstance(above[0], cst.Attribute) or (isinstance(above[0], cst.Arg) and above[0].keyword is node)
        if not is_part and not any(isinstance(each, cst.Import | cst.ImportFrom) for each in above):
            found += [(node, name)] if (name := source.qualified(node)) else []
    return found


def _is_free(site: Site, node: cst.CSTNode) -> bool:
    return not any(each.node is node for edit in site.edits for each in edit.rewrites)


def _used(site: Site, node: cst.CSTNode, successor: Successor) -> tuple[list[Rewrite], Spelled]:
    spelled = site.spelled(successor.name, node) if successor.is_name else Spelled(successor.name)
    call = _call_of(site.source, node)
    code = spelled.code + "()" * (successor.is_call and not call)
    rewrites = [Rewrite(node, lambda old: cst.parse_expression(code).with_changes(lpar=old.lpar, rpar=old.rpar))]
    if not successor.is_name:
        rewrites = [Rewrite(node, lambda _: cst.parse_expression(code))]
    old, new = (
        site.releases.before(site.source.qualified(node)),
        successor.is_name and site.releases.after(successor.name),
    )
    if call and old and new:
        ahead = sum("=" not in each for each in successor.arguments)
        rewrites.append(Rewrite(call, functools.partial(_keeping_meaning, old=old, new=new, ahead=ahead)))
    if call and successor.arguments:
        rewrites.append(Rewrite(call, functools.partial(_with_arguments, codes=successor.arguments)))
    return rewrites, spelled


def _call_of(source: Source, node: cst.CSTNode) -> cst.Call | None:
    parent = next(source.above(node))
    return parent if isinstance(parent, cst.Call) and parent.func is node else None


def _keeping_meaning(call: cst.Call, old: Described, new: Described, ahead: int) -> cst.Call:
    """Give arguments their keywords from the first that the successor has in another place, as autocast's `enabled`."""
    given = [name for name, arg in zip(calls.names_of(call, old.positional), call.args, strict=True) if not arg.keyword]
    moved = [
        name in (new.parameters or ()) and new.positional[ahead + at :][:1] != [name] for at, name in enumerate(given)
    ]
    for at in range(moved.index(True), len(given)) if any(moved) and all(given) else ():
        call = calls.named(call, at, given[at])
    return call


def _with_arguments(call: cst.Call, codes: Sequence[str]) -> cst.Call:
    quote = '"' if '"' in code_of(call) or "'" not in code_of(call) else "'"
    codes = [re.sub(r"'(\w*)'", rf"{quote}\1{quote}", each) for each in codes]
    for name, _, code in (each.partition("=") for each in codes if "=" in each):
        call = calls.stating(call, name, code)
    return calls.leading(call, [each for each in codes if "=" not in each])


def _in_place_of(
    site: Site, line: cst.SimpleStatementLine, alias: cst.ImportAlias, name: str, is_module: bool
) -> Edit | None:
    """Return what must be added when one name leaves an import."""
    source, word = site.source, alias.evaluated_alias or alias.evaluated_name
    every = _uses(source, [*source.all(cst.Name), *source.all(cst.Attribute)])
    uses = [(node, full) for node, full in every if f"{full}.".startswith(f"{name}.")]
    binds_top = is_module and not alias.evaluated_alias  # `import torch._six` also gives `torch`
    for each in (each for each in successors(site, name) if not each.arguments) if not binds_top else ():
        module, _, last = each.name.rpartition(".")
        code = (
            f"from {module} import {last}{f' as {word}' * (word != last)}" if each.is_name else f"{word} = {each.name}"
        )
        return Edit(source, 0, _reason(site, name, each), (), [Insert(line, code)], each.is_exact)
    chosen = [next(successors(site, full), None) for _, full in uses]
    if not all(chosen):
        return None
    used = [_used(site, node, each) for (node, _), each in zip(uses, chosen, strict=True) if each]
    codes = [f"import {name.partition('.')[0]}"] * binds_top + [spelled.lacking_import for _, spelled in used]
    reasons = dict.fromkeys(_reason(site, full, each) for (_, full), each in zip(uses, chosen, strict=True) if each)
    reason = " ".join(reasons) or f"`{name}` is gone in {site.releases.new}, and this file does not use it."
    rewrites = [rewrite for own, _ in used for rewrite in own]
    inserts = [Insert(line, code) for code in dict.fromkeys(filter(None, codes))]
    return Edit(source, 0, reason, rewrites, inserts, all(each and each.is_exact for each in chosen))


def _without(node: cst.Import | cst.ImportFrom, names: Sequence[str]) -> cst.BaseSmallStatement:
    assert not isinstance(node.names, cst.ImportStar)
    if not (kept := [each for each in node.names if each.evaluated_name not in names]):
        return cst.Pass()
    return node.with_changes(names=[*kept[:-1], kept[-1].with_changes(comma=node.names[-1].comma)])
