"""Changes a call's arguments, and keeps the layout and comments around them."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import libcst as cst

_NO_SPACE = cst.SimpleWhitespace("")
_EQUALS = cst.AssignEqual(_NO_SPACE, _NO_SPACE)
_ATOMS = cst.Name | cst.Attribute | cst.Call | cst.Subscript | cst.BaseString | cst.List


def names_of(call: cst.Call, parameters: Sequence[str]) -> list[str]:
    """Return the parameter that each argument is for, or nothing where that is not known."""
    known = next((at for at, each in enumerate(call.args) if each.star), len(call.args))
    return [
        each.keyword.value if each.keyword else parameters[at] if at < min(known, len(parameters)) else ""
        for at, each in enumerate(call.args)
    ]


def without(call: cst.Call, at: int) -> cst.Call:
    args, gone = list(call.args), call.args[at]
    comma, is_last = gone.comma if isinstance(gone.comma, cst.Comma) else None, at == len(args) - 1
    earlier = cst.ensure_type(args[at - 1].comma, cst.Comma) if at else None
    before = earlier.whitespace_after if earlier else call.whitespace_before_args
    after = comma.whitespace_after if comma else gone.whitespace_after_arg
    if comma and isinstance(gone.whitespace_after_arg, cst.ParenthesizedWhitespace):
        after = gone.whitespace_after_arg
    gap = _merged(before, after, is_last)
    del args[at]
    if not earlier:
        return call.with_changes(args=args, whitespace_before_args=gap)
    if is_last and not comma:
        args[-1] = args[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=gap)
    else:
        args[at - 1] = args[at - 1].with_changes(comma=earlier.with_changes(whitespace_after=gap))
    return call.with_changes(args=args)


def _merged(before: Any, after: Any, is_last: bool) -> Any:
    """Return the space that is left where an argument was."""
    if not isinstance(before, cst.ParenthesizedWhitespace):
        return after if is_last or isinstance(after, cst.ParenthesizedWhitespace) else before
    if not isinstance(after, cst.ParenthesizedWhitespace):
        return after if is_last and not (before.first_line.comment or before.empty_lines) else before
    comment = after.first_line.comment
    kept = [cst.EmptyLine(whitespace=before.last_line, comment=comment)] if comment else []
    return after.with_changes(
        first_line=before.first_line, empty_lines=[*before.empty_lines, *kept, *after.empty_lines]
    )


def without_keyword(call: cst.Call, name: str) -> cst.Call:
    keywords = names_of(call, ())
    return without(call, keywords.index(name)) if name in keywords else call


def named(call: cst.Call, at: int, name: str) -> cst.Call:
    """Return the call with one argument given by this keyword."""
    arg = call.args[at]
    arg = arg.with_changes(keyword=cst.Name(name), equal=arg.equal if arg.keyword else _EQUALS)
    return call.with_changes(args=[*call.args[:at], arg, *call.args[at + 1 :]])


def stating(call: cst.Call, name: str, code: str) -> cst.Call:
    """Return the call with a keyword's value set. A new one joins the last argument's line."""
    value, args, keywords = cst.parse_expression(code), list(call.args), names_of(call, ())
    if name in keywords:
        args[keywords.index(name)] = args[keywords.index(name)].with_changes(value=value)
        return call.with_changes(args=args)
    new = cst.Arg(value, cst.Name(name), _EQUALS)
    if args:
        new = new.with_changes(comma=args[-1].comma, whitespace_after_arg=args[-1].whitespace_after_arg)
        args[-1] = args[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=_NO_SPACE)
    return call.with_changes(args=[*args, new])


def leading(call: cst.Call, codes: Sequence[str]) -> cst.Call:
    return call.with_changes(args=[*(cst.Arg(cst.parse_expression(each)) for each in codes), *call.args])


def bound(call: cst.Call, parameters: str, is_method: bool) -> dict[str, cst.BaseExpression] | None:
    """Return each parameter's expression, or None if the call does not fit them. They are written as after `def`."""
    declared = ast.parse(f"lambda {parameters}: 0", mode="eval").body
    assert isinstance(declared, ast.Lambda)
    names, defaults = [each.arg for each in declared.args.args], declared.args.defaults
    found = {name: cst.parse_expression(ast.unparse(v)) for name, v in zip(names[::-1], defaults[::-1], strict=False)}
    if is_method:
        found[names[0]] = cst.ensure_type(call.func, cst.Attribute).value
    given = names_of(call, names[is_method:])
    found |= {name: arg.value for name, arg in zip(given, call.args, strict=True)}
    return found if found.keys() == set(names) else None


def filled(template: str, values: Mapping[str, cst.BaseExpression], spellings: Mapping[str, str]) -> cst.BaseExpression:
    """Return an expression with values in place of its names. A choice on a literal is made at once."""

    class Filler(cst.CSTTransformer):
        def on_visit(self, node: cst.CSTNode) -> bool:
            return cst.Module(()).code_for_node(node) not in spellings

        def on_leave(self, original_node: Any, updated_node: Any) -> Any:
            if (code := cst.Module(()).code_for_node(original_node)) in spellings:
                return cst.parse_expression(spellings[code])
            if isinstance(original_node, cst.Arg):
                return updated_node.with_changes(value=value(original_node.value, updated_node.value, is_bare=True))
            if isinstance(original_node, cst.Attribute):
                return updated_node.with_changes(value=value(original_node.value, updated_node.value))
            if isinstance(original_node, cst.IfExp):
                test = value(original_node.test, updated_node.test)
                chosen = {"True": updated_node.body, "False": updated_node.orelse}
                return chosen.get(getattr(test, "value", ""), updated_node.with_changes(test=test))
            return updated_node

    def value(original: cst.BaseExpression, updated: cst.BaseExpression, is_bare: bool = False) -> cst.BaseExpression:
        if not (isinstance(original, cst.Name) and original.value in values):
            return updated
        found = values[original.value]
        is_closed = is_bare or found.lpar or isinstance(found, _ATOMS)
        return found if is_closed else found.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])

    return cst.ensure_type(cst.parse_expression(template).visit(Filler()), cst.BaseExpression)  # type: ignore[type-abstract]
