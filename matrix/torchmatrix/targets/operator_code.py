"""Writes a line of the operator table out as plain code, for one variant."""

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

_FLOATS = ("float32", "float64", "bfloat16", "float16")
_PARTS = {"complex64": "float32", "complex128": "float64"}
_CHOICES = {
    "dtype": (*_FLOATS, *_PARTS, "int64", "int32", "uint8", "bool"),
    "size": ("tiny", "medium", "large"),
    "layout": ("transposed", "strided", "channels_last"),
    "direction": ("backward",),
}
_FIELD_OF = {word: field for field, words in _CHOICES.items() for word in words}
_MACROS = ("normal", "unit", "layer")


class Variant(NamedTuple):
    dtype: str = "float32"
    size: str = "medium"
    layout: str = ""  # of the first input
    direction: str = ""

    @classmethod
    def of(cls, name: str) -> "Variant":
        """Return the variant that differs from the usual one by these words, as in `bfloat16/backward`."""
        return cls(**{_FIELD_OF[word]: word for word in name.split("/")})

    @property
    def words(self) -> list[str]:
        return list(filter(None, self))


def written_out(code: str, definition: Callable[[str], str], variant: Variant) -> tuple[str, str]:
    """Return the set-up and the statement. The last statement of `code` is the one that is timed."""
    writer = _Writer(definition, variant)
    *set_up, last = (ast.unparse(writer.visit(each)) for each in ast.parse(code).body)
    lines, statement = [*writer.lines, *set_up], " ".join(last.split())
    if variant.direction:
        # The hook gives an uneven gradient, as `grad_outputs` would, without its import of sympy in every process.
        lines += [f"out = {statement}", "dense = bench.rand(out.shape).to(out)", "out.register_hook(lambda _: dense)"]
        lines += ["loss = out.sum()"]
        statement = f"torch.autograd.grad(loss, [{', '.join(writer.leaves)}], retain_graph=True, allow_unused=True)"
    return "; ".join(lines), statement


class _Writer(ast.NodeTransformer):
    """Defines each input before its first use, and moves the making of tensors out of what is timed."""

    def __init__(self, definition: Callable[[str], str], variant: Variant) -> None:
        self._definition, self._variant, self._layout = definition, variant, variant.layout
        self._defined: set[str] = set()
        self._unnamed = (f"x{number}" for number in range(1, 100))
        self.lines: list[str] = []
        self.leaves: list[str] = []

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._defined and (code := self._definition(node.id)):
            self._defined.add(node.id)
            self.lines += list(self._defining(node.id, ast.parse(code).body))
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _macro(node):
            return self._named(next(self._unnamed), node)
        self.generic_visit(node)
        return node

    def _defining(self, name: str, body: list[ast.stmt]) -> Iterator[str]:
        match body:
            case [ast.Expr(ast.Call() as call)] if _macro(call):
                self._named(name, call)
            case [ast.Expr(value)]:
                yield f"{name} = {ast.unparse(self.visit(value))}"
            case _:
                yield from (ast.unparse(self.visit(each)) for each in body)

    def _named(self, name: str, call: ast.Call) -> ast.Name:
        arguments, dtype = [ast.unparse(each) for each in call.args], self._variant.dtype
        if _macro(call) == "layer":
            code = f"bench.init({arguments[0]})" + f".to(torch.{dtype})" * (dtype != "float32")
        else:
            code, self._layout = _tensor(_macro(call), arguments, dtype, self._layout), ""
            if self._variant.direction:
                code += ".requires_grad_()"
                self.leaves.append(name)
        self.lines.append(f"{name} = {code}")
        return ast.Name(name)


def _macro(call: ast.Call) -> str:
    """Return which maker of inputs a call is, if it is one."""
    return call.func.id if isinstance(call.func, ast.Name) and call.func.id in _MACROS else ""


def _tensor(kind: str, sizes: list[str], dtype: str, layout: str) -> str:
    if layout == "transposed":
        return f"{_values(kind, sizes[::-1], dtype)}.t()"
    if layout == "strided":
        return f"{_values(kind, [*sizes, '2'], dtype)}[..., 0]"
    memory_format = "torch.channels_last" + "_3d" * (len(sizes) > 4)
    return _values(kind, sizes, dtype) + (f".contiguous(memory_format={memory_format})" if layout else "")


def _values(kind: str, sizes: list[str], dtype: str) -> str:
    """Return code for `normal` numbers, or for `unit` ones, which lie clear of both 0 and 1."""
    shape = ", ".join(sizes)
    if dtype in _PARTS:
        return "torch.complex({0}, {0})".format(_values(kind, sizes, _PARTS[dtype]))
    if dtype == "bool":
        return f"(bench.rand({shape}) < 0.5)"
    cast = f".to(torch.{dtype})" * (dtype not in ("float32", "int64"))
    if dtype not in _FLOATS:
        return f"bench.randint({int(kind == 'unit')}, 100, ({shape},)){cast}"
    return f"bench.randn({shape}){cast}" if kind == "normal" else f"(bench.rand({shape}) * 0.9 + 0.05){cast}"
