"""The operator table, and a sweep's real workers on the stub."""

import ast
import builtins
import symtable

import pytest

from torchmatrix.config import load_settings
from torchmatrix.jobs.planning import plan_columns
from torchmatrix.jobs.sweep.job import sweep
from torchmatrix.measure.progress import Silent
from torchmatrix.model.cases import Case
from torchmatrix.targets.operators import table_cases
from torchmatrix.targets.selection import Targets


@pytest.fixture(scope="module")
def table():
    return {case.id: case for case in table_cases()}


def test_the_table_has_the_stated_reach_and_every_name_in_its_code_is_defined(table):
    assert len(table) == len(table_cases()) >= 2000
    assert len({case.function for case in table.values()}) >= 300
    for case in table.values():
        names = symtable.symtable("\n".join(case.args), case.id, "exec").get_symbols()
        free = {each.get_name() for each in names if not each.is_assigned() and not each.is_imported()}
        assert free - set(vars(builtins)) <= {"torch", "bench", "device"}, case.id
        assert "bench" not in {node.id for node in ast.walk(ast.parse(case.args[1])) if isinstance(node, ast.Name)}
        assert "\n" not in "".join(case.args)


def test_a_line_is_written_out_for_its_variant(table):
    assert table["torch.add[bfloat16,medium]"].args == (
        "x = bench.randn(256, 256).to(torch.bfloat16); y = bench.randn(256, 256).to(torch.bfloat16)",
        "torch.add(x, y)",
    )
    assert table["torch.add[float32,medium,transposed]"].args[0].count(".t()") == 1
    set_up, statement = table["torch.nn.functional.conv2d[pointwise,float32,medium,backward]"].args
    assert "out = F.conv2d(image, x1)" in set_up
    assert statement.startswith("torch.autograd.grad(loss, [image, x1]")
    assert table["torch.optim.Adam.step[float32,tiny]"].args[1] == "o.step()"


def test_real_workers_outlive_an_error_a_crash_and_a_hang(command, monkeypatch):
    monkeypatch.setenv("TORCHMATRIX_CACHE", command.variables["TORCHMATRIX_CACHE"])
    statements = {
        "slow": "torch.spin(0.004 if late else 0.001)",
        "raises": "1 / (not late)",
        "crashes": "late and os.abort()",
        "hangs": "late and time.sleep(60)",
        "changes": "int(late)",
        "flat": "torch.spin(0.001)",
        "drawn": "torch.spin(0.001) or drawn",
    }
    set_up = "import os, time; late = os.environ['SIDE'] == 'b'"
    draws = {"drawn": "; import random; random.seed(late); drawn = random.random()"}
    cases = [
        Case(id=name, file="table", function=name, args=(set_up + draws.get(name, ""), code))
        for name, code in statements.items()
    ]
    flags = {"torch": command.spec, "vary": "env.SIDE=a,b", "timeout": 1, "out": str(command.folder / "run")}
    settings = load_settings(flags | {"threshold": 100, "device": "cpu"}, job="sweep")
    found = sweep(plan_columns("sweep", settings, Silent(), Targets(settings, cases))).findings.sweep
    kinds = {"slow": "slower", "raises": "fails", "crashes": "fails", "hangs": "fails", "changes": "result"}
    assert {each.case: each.kind for each in found.findings} == kinds
    assert found.screened == 4


def test_cases_are_listed_by_family_and_shard_and_bad_input_is_refused(command):
    lines = command("sweep", "--list", "--tag", "bitwise", "-k", "gcd").splitlines()
    assert len(lines) == 4
    assert all(line.startswith("torch.gcd[") and line.endswith("torch.gcd(u, w)") for line in lines)
    assert len(command("sweep", "--list", "-k", "gcd", "--shard", "1/2").splitlines()) == 2
    assert "sweep --list" in command("sweep", "-k", "nonesuch", status=2)
    assert "at least two" in command("sweep", "--torch", command.spec, status=2)
    assert "no file" in command("sweep", "--like", "missing.py", status=2)
    assert "not in shards" in command("sweep", "--like", "missing.py", "--shard", "1/2", status=2)
