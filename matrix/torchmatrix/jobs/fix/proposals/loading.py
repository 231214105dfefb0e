"""Proposes to allow the classes that `torch.load` refuses, and only then to turn its check off."""

import builtins
import functools
import re
from collections.abc import Iterator

import libcst as cst

from torchmatrix.jobs.fix.proposals.site import Site
from torchmatrix.jobs.fix.source import calls
from torchmatrix.jobs.fix.source.edits import Edit, Insert, Rewrite
from torchmatrix.jobs.fix.source.reading import Spelled
from torchmatrix.model import units
from torchmatrix.questions.failure.explaining import caution

WEIGHTS_ONLY = "weights_only"
_LOAD, _ALLOW = "torch.load", "torch.serialization.add_safe_globals"
_REFUSED = re.compile(r"GLOBAL ([\w.]+) was not an allowed|but got <class '([\w.]+)'>")


class _Allowed(str):
    """The code of a registration, which remembers its classes."""

    names: tuple[str, ...] = ()


def of_loading(site: Site) -> Iterator[Edit]:
    if not site.mentions(WEIGHTS_ONLY):
        return
    key = WEIGHTS_ONLY, site.source, site.line
    earlier = [insert.code for edit in site.edits if edit.replaces == key for insert in edit.inserts]
    known = [name for code in earlier if isinstance(code, _Allowed) for name in code.names]
    if (found := _REFUSED.search(site.message)) and (name := found[1] or found[2]) not in known and _is_safe(name):
        yield from (_allowing(site, [*known, name], is_near)._replace(replaces=key) for is_near in (False, True))
    for call in (each for each in site.calls if each.name == _LOAD):
        described = site.releases.after(_LOAD)
        said = caution(site.message, described.doc if described else "")
        reason = f'Allowing classes does not get this file past `weights_only`. torch cautions: "{said}"'
        change = functools.partial(calls.stating, name=WEIGHTS_ONLY, code="False")
        noted = [Rewrite(line, _with_caution)] if (line := site.source.statement_line(call.node)) else []
        yield site.edit(reason, Rewrite(call.node, change), *noted, is_exact=True)._replace(replaces=key)


def _with_caution(line: cst.SimpleStatementLine) -> cst.SimpleStatementLine:
    ending = line.trailing_whitespace
    said = f"{ending.comment.value}  " if ending.comment else ""
    comment = cst.Comment(f"{said}# this can run code from the file: load only files that you trust")
    space = ending.whitespace if ending.comment else cst.SimpleWhitespace("  ")
    return line.with_changes(trailing_whitespace=ending.with_changes(whitespace=space, comment=comment))


def _is_safe(name: str) -> bool:
    """Allowing a function such as `getattr` or `eval` would turn the check off without saying so."""
    return isinstance(getattr(builtins, name.removeprefix("builtins."), type), type)


def _allowing(site: Site, names: list[str], is_near: bool) -> Edit:
    """Register them after the imports, or else, or with `is_near`, just before the load."""
    source, releases = site.source, site.releases
    node = next(iter(source.at(site.line, cst.Call)), None)
    is_own = [source.defines(name.rpartition(".")[2]) and _is_here(site, name) for name in names]
    last = None if is_near or any(is_own) else source.last_import(site.line)
    last = last if last and all(source.spelled(name, node) == source.spelled(name, last) for name in names) else None
    spelled = [
        Spelled(name.rpartition(".")[2])
        if own or name.startswith("builtins.") or "." not in name
        else _spelled(site, name, node)
        for name, own in zip(names, is_own, strict=True)
    ]
    allow = source.spelled(_ALLOW, node)
    code = _Allowed(f"{allow.code}([{', '.join(each.code for each in spelled)}])")
    code.names = tuple(names)
    owner, _, word = allow.code.rpartition(".")
    guard = f'hasattr({owner}, "{word}")' if owner and not releases.before(_ALLOW) else ""
    comment = "torch.load unpickles only the classes that are allowed."
    inserts = [
        each._replace(comment=comment, guard=guard) for each in ([Insert(last, code)] if last else site.ahead(code))
    ]
    quoted = units.listed([f"`{name}`" for name in names], len(names))
    reason = f"torch.load() has `weights_only=True` by default in {releases.new}, and the file needs {quoted}."
    return Edit(source, site.line, reason, (), [*site.imports([allow, *spelled], is_near), *inserts], is_exact=True)


def _is_here(site: Site, name: str) -> bool:
    return name.split(".")[-2:-1] in (["__main__"], [site.source.path.stem])


def _spelled(site: Site, name: str, node: cst.CSTNode | None) -> Spelled:
    """Use a class's public name where that is the same object, as `nn.Linear` is."""
    *module, word = name.split(".")
    shorter = [".".join([*module[:depth], word]) for depth in range(1, len(module))]
    site.releases.look_up(site.releases.new, [*shorter, name])
    own = site.releases.after(name)
    if own is None and module[0] == "torch":  # a function may hide the module of its name, as `weight_norm` does
        return site.source.imported(name)
    same = (
        each
        for each in shorter
        if own and own.origin and getattr(site.releases.after(each), "origin", "") == own.origin
    )
    return site.spelled(next(same, name), node)
