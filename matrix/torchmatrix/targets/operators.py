"""Target source: the table of operators in `cases/operators.toml`, which a sweep measures."""

import ast
import hashlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from string import Template
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from torchmatrix.model.cases import Case
from torchmatrix.resources import shipped
from torchmatrix.targets.operator_code import Variant, written_out
from torchmatrix.targets.statement import statement_case

Sizes = dict[str, dict[str, int]]
_NAMED = re.compile(r"\b(?:torch|F)(?:\.\w+)+(?=\()")


class Family(msgspec.Struct, forbid_unknown_fields=True):
    variants: str
    operators: str
    sizes: Sizes = {}
    inputs: dict[str, str] = {}


class Table(msgspec.Struct, forbid_unknown_fields=True):
    sizes: Sizes
    inputs: dict[str, str]
    families: dict[str, Family]


class Line(NamedTuple):
    code: str
    operator: str
    labels: list[str]
    variants: list[Variant]
    unchecked: bool
    cpu_only: bool


def table_cases() -> list[Case]:
    """Return every case, family by family. Its `function` is its operator, and its tag its family."""
    path = shipped("cases") / "operators.toml"
    text = path.read_text(encoding="utf-8")
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return [
        replace(case, file=str(path), digest=digest, position=position)
        for position, case in enumerate(_cases(msgspec.convert(tomllib.loads(text), Table)))
    ]


def _cases(table: Table) -> Iterator[Case]:
    for name, family in table.families.items():
        sizes, inputs = table.sizes | family.sizes, table.inputs | family.inputs
        for text in family.operators.splitlines():
            line = _line(text, family.variants.split())
            for variant in line.variants:
                yield replace(_case(line, variant, sizes[variant.size], inputs), tags=(name,))


def _case(line: Line, variant: Variant, size: Mapping[str, int], inputs: Mapping[str, str]) -> Case:
    def filled(code: str) -> str:
        return Template(code).substitute(size, dtype=f"torch.{variant.dtype}")

    set_up, statement = written_out(filled(line.code), lambda name: filled(inputs.get(name, "")), variant)
    case = statement_case(f"{line.operator}[{','.join([*line.labels, *variant.words])}]", set_up, statement)
    devices = ("cpu",) if line.cpu_only else ()
    return replace(case, function=line.operator, source="", random=line.unchecked, devices=devices)


def _line(text: str, usual: list[str]) -> Line:
    code, _, remark = (part.strip() for part in text.partition("  #"))
    words = remark.split()
    given = dict(word.split(":") for word in words if ":" in word)
    without = {word[1:] for word in words if word.startswith("-")}
    names = given["only"].split(",") if "only" in given else [n for n in usual if not without & set(n.split("/"))]
    names += [word[1:] for word in words if word.startswith("+")]
    labels = [word for word in words if word.isidentifier() and word not in ("unchecked", "cpu")]
    variants = [Variant.of(name) for name in names]
    return Line(code, given.get("as") or _operator(code), labels, variants, "unchecked" in words, "cpu" in words)


def _operator(code: str) -> str:
    """Return the name of what a line times: a tensor's method, or else the first of torch's names that it calls."""
    *set_up, last = ast.parse(code.replace("$", "")).body
    match last:
        case ast.Assign():
            return "torch.Tensor.__setitem__"
        case ast.Expr(ast.Subscript(ast.Name())):
            return "torch.Tensor.__getitem__"
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), method))) if owner not in ("torch", "F"):
            return f"{_NAMED.findall(code)[0] if set_up else 'torch.Tensor'}.{method}"
    return re.sub(r"^F\.", "torch.nn.functional.", _NAMED.findall(code)[0])
