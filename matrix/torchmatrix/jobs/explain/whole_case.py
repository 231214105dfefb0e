"""Turns a whole case into a script, for where no single call shows its gap."""

import ast
import re
import sys
from pathlib import Path

from torchmatrix.measure.modes.base import TimingMode
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column
from torchmatrix.portable.reading import MAGICS, read_program
from torchmatrix.questions.reproducer import variable_lines
from torchmatrix.resources import PACKAGE
from torchmatrix.targets.syntax import SourceFile

_BENCH = """
class Bench(Inputs):
    reset = None
    scratch = property(lambda self: tempfile.mkdtemp())
    synchronize = staticmethod(synchronize)

    def phase(self, name):
        return contextlib.nullcontext()

    def before_each(self, reset):
        self.reset = reset

    def step(self, call, work):
        return call

    def skip(self, reason):
        raise SystemExit(reason)
"""

_TIMING = """
def timed(call):
    {reset}synchronize()
    began = time.perf_counter()
    call()
    synchronize()
    return time.perf_counter() - began
"""

_STEADY = """
call = {call}
first = timed(call)
deadline = time.perf_counter() + 2
times = [timed(call) for _ in range(3)]
while time.perf_counter() < deadline:
    times.append(timed(call))
print(f"torch {{torch.__version__}}: {{statistics.median(times) * 1e6:.1f}} us a call")
"""

_SEQUENCE = """
times = [timed(call) for call in {call}]
print(f"torch {{torch.__version__}}: {{sum(times) * 1e3:.2f}} ms in all; steps:", *(f"{{t * 1e3:.2f}}" for t in times))
"""

_NOTEBOOK = """
class magics:
    def timeit_line(line, body=""):
        statement = re.sub(r"^(\\s*-\\w\\s*\\d*(?!\\S))*", "", line).strip()
        timer = timeit.Timer(body or statement, statement if body else "", globals=globals())
        number, seconds = timer.autorange()
        print(f"torch {torch.__version__}: {seconds / number * 1e6:.1f} us a loop")

    def timeit_cell(line, body, last_line):
        magics.timeit_line(line, body)

    def time_line(line, body="", last_line=0):
        began = timeit.default_timer()
        exec(body or line, globals())
        print(f"torch {torch.__version__}: {timeit.default_timer() - began:.4f} s")

    time_cell = time_line
"""


def whole_case(case: Case, mode: TimingMode, device: str, base: Column, column: Column) -> str:
    """Return the script, which says what it needs besides torch. A framework's case has none."""
    if case.loader not in ("function", "script", "notebook") or case.load:
        return ""
    code = _script(case, column.threads) if mode.runs_program else _function(case, mode, device, column.threads)
    code = _under(variable_lines(base, column), code)
    imported = set(re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", code)) - {"torch", *sys.stdlib_module_names}
    return f"# It does not stand alone: it imports {', '.join(sorted(imported))}.\n{code}" if imported else code


def _under(lines: list[str], code: str) -> str:
    """Put lines before all that the code does. Only imports from `__future__` must stay in front."""
    futures = [
        each for each in ast.parse(code).body if isinstance(each, ast.ImportFrom) and each.module == "__future__"
    ]
    old = code.splitlines(keepends=True)
    at = max((each.end_lineno or 0 for each in futures), default=1)
    return "".join([*old[:at], *(f"{line}\n" for line in lines), *old[at:]])


def _function(case: Case, mode: TimingMode, device: str, threads: int | None) -> str:
    source = SourceFile(Path(case.file), case.target)
    function = source.functions.get(case.function)
    grid = _grid(source, function)
    takes_bench = bool(function and len(function.args.args) > (len(function.args.defaults) if not grid else 0))
    takes_bench = takes_bench and (not grid or function is None or repr(function.args.args[0].arg) not in grid)
    modules = ["statistics", "time", *(["itertools"] if grid else [])]
    modules += ["contextlib", "math", "random", "tempfile"] if takes_bench else []
    call = f"{case.function}({', '.join([*(['bench'] if takes_bench else []), *(['**params'] if grid else [])])})"
    code = _needed_code(source, case.function)
    pieces = [
        f"# {case.id!a}",
        "from __future__ import annotations",
        "\n".join(f"import {module}" for module in [*sorted(modules), "torch"]),
        code,
        f"def synchronize():\n    {'pass' if device == 'cpu' else f'torch.{device}.synchronize()'}",
        _bench_code(code) if takes_bench else "",
        _TIMING.format(reset="if bench.reset:\n        bench.reset()\n    " if takes_bench else ""),
        f"torch.set_num_threads({threads})" if threads else "",
        "torch.manual_seed(0)" + (f"\nbench = Bench(torch.device({device!r}))" if takes_bench else ""),
        grid and f"grid = {grid}\nparams = dict(zip(grid, list(itertools.product(*grid.values()))[{case.position}]))",
        (_STEADY if mode.is_steady else _SEQUENCE).format(call=call),
    ]
    return "\n\n".join(piece.strip("\n") for piece in pieces if piece) + "\n"


def _script(case: Case, threads: int | None) -> str:
    script = read_program(case.file)
    how = [f"OMP_NUM_THREADS={threads}"] if threads else []
    head = f"# Run with: {' '.join([*how, 'python reproducer.py', *map(ascii, case.args)])}\n"
    if not script.cells:
        # The coding line no longer holds: the reproducer is UTF-8.
        return head + re.sub(r"\A((?:#.*\n)?)#.*coding[:=].*\n", r"\1", script.code)
    return f"{head}import re\nimport timeit\n\nimport torch\n\n{_NOTEBOOK}\n\n{script.code.replace(MAGICS, 'magics')}"


def _grid(source: SourceFile, function: ast.FunctionDef | None) -> str:
    mark = source.decorator(function) if function else None
    return next((ast.unparse(word.value) for word in getattr(mark, "keywords", ()) if word.arg == "params"), "")


def _needed_code(source: SourceFile, name: str) -> str:
    """Return the file without torchmatrix, and without the cases that this one does not call."""
    used = {node.id for node in ast.walk(source.tree) if isinstance(node, ast.Name)}
    kept: list[ast.stmt] = []
    for node in source.tree.body:
        text = ast.unparse(node)
        if isinstance(node, ast.Import | ast.ImportFrom) and re.search("torchmatrix|__future__|^import torch$", text):
            continue
        if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test):
            continue
        if isinstance(node, ast.FunctionDef) and (mark := source.decorator(node)):
            if node.name != name and node.name not in used:
                continue
            others = [decorator for decorator in node.decorator_list if decorator is not mark]
            node = ast.FunctionDef(**{**dict(ast.iter_fields(node)), "decorator_list": others}, lineno=node.lineno)
        kept.append(node)
    return ast.unparse(ast.Module(kept, []))


def _bench_code(case_code: str) -> str:
    """Return the worker's own generator of inputs, so that the reproducer times the very same tensors."""
    tree = ast.parse((PACKAGE / "worker" / "callables" / "inputs.py").read_text(encoding="utf-8") + _BENCH)
    tree.body = [node for node in tree.body[1:] if not isinstance(node, ast.Import | ast.ImportFrom)]
    while _drop_unused_methods(tree, case_code):
        pass
    return ast.unparse(tree)


def _drop_unused_methods(tree: ast.Module, case_code: str) -> bool:
    used = {"__init__", *re.findall(r"\.(\w+)", case_code + ast.unparse(tree))}
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    before = sum(len(node.body) for node in classes)
    for node in classes:
        node.body = [member for member in node.body if not isinstance(member, ast.FunctionDef) or member.name in used]
    return sum(len(node.body) for node in classes) < before
