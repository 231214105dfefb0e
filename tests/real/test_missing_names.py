"""What a release lacks of the private names that the workers use, and what that does to an answer."""

import json
import shutil
from pathlib import Path

import pytest

from fakes import private_names
from fakes.command import answers
from fakes.releases import NEWEST, OLDEST, plain
from torchmatrix import worker

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
WORKER = Path(worker.__file__).parent
NOT_TORCHS = (
    "_attr_sources",
    "_setups",
    "_instances",
    "_py_warnings",
    "_ns",
    "_pytest",
    "_torchmatrix",
)  # asv's, tqdm's, Python's, pytest's, ours
# What the workers do without in older releases, by the start of its name. The newest must have the rest.
NOT_IN_NEWEST = ("torch.jit.load", "torch.jit.save")  # public and gone, so no program there calls them
NOT_IN_2_1 = (
    "torch._dynamo.utils.calculate_time_spent",  # the phases of compiling are left out
    "torch._inductor.cudagraph_utils.",  # a gap, where CUDA graphs are asked for
    "torch._inductor.runtime.",  # `cache_dir` is in other modules
    "torch.amp.grad_scaler.",  # it is in torch.cuda.amp
    "_HEADER_",  # there are no precompiled headers
)
NOT_IN_1_13 = (
    *("torch.compile", "torch._dynamo", "torch._inductor", "torch._logging", "_init_logs", "_orig_mod"),
    *("_compiled_call_impl", "torch.utils._python_dispatch._disable_current_modes"),  # all for torch.compile
    *("torch.export", "torch.optim.lr_scheduler.LRScheduler"),  # there is no such file, and it is `_LRScheduler`
    "_dump_snapshot",  # no snapshot of memory is saved
)
ONLY_COMPILE = ("--only", "compile", "--fail-on", "compile", "--threads", "1", "--device", "cpu", "--out", "run")
WITHOUT_IS_COMPILING = """
    import torch, torch._dynamo
    del torch._dynamo.is_compiling
    compiled = torch.compile(torch.nn.Linear(2, 2), backend="eager")
    for _ in range(3):
        compiled(torch.ones(2))
"""
# As Inductor does on a CPU: it skips CUDA graphs in all releases, and counts that from 2.4 on.
SKIPS_CUDA_GRAPHS = """
    import torch

    def backend(graph, inputs, **options):
        if torch.__version__ >= "2.4":
            from torch._inductor.cudagraph_utils import log_cudagraph_skip_and_bump_counter
            log_cudagraph_skip_and_bump_counter("skipping cudagraphs due to cpu device")
        return graph

    torch.compile(lambda x: 2 * x, backend=backend, mode="reduce-overhead")(torch.ones(2))
"""


@pytest.mark.parametrize(
    ("release", "optional"),
    [
        (OLDEST, NOT_IN_2_1 + NOT_IN_1_13),
        pytest.param("2.1.2", NOT_IN_2_1, marks=pytest.mark.slow),
        (NEWEST, NOT_IN_NEWEST),
    ],
)
def test_a_release_has_every_private_name_that_the_workers_need(tmp_path, release, optional):
    script = Path(shutil.copy(private_names.__file__, tmp_path))
    lacking = json.loads(plain(release, script, WORKER))
    assert [name for name in lacking if not name.startswith(optional + NOT_TORCHS)] == []


def test_a_name_is_found_however_the_source_spells_it(tmp_path):
    source = """
from torch.utils._gone import A
patches.find("torch._dynamo:utils.b"), torch._C._c, sys.modules["torch"].nn._d, self._torch.Tensor._e
getattr(module, "_f"), module._g, torch.nn.Module, self._ours, os._exit
"""
    (tmp_path / "watcher.py").write_text(source)
    assert private_names.used_in(tmp_path) == (
        ["torch.Tensor._e", "torch._C", "torch._C._c", "torch._dynamo.utils.b", "torch.nn._d", "torch.utils._gone.A"],
        ["_f", "_g"],
    )


def compile_answer(command, source, releases, status):
    command("run", command.write("p.py", source), "--torch", releases, *ONLY_COMPILE, status=status)
    results = command.read("run/results.json")
    return answers(results)["compile"], results["compiles"]


@pytest.mark.slow
def test_compiled_code_is_counted_or_unchecked_without_is_compiling(real_command):
    answer, _ = compile_answer(real_command, WITHOUT_IS_COMPILING, "2.1.2,2.4.0", status=3)
    assert answer["status"] == "unchecked"
    assert answer["summary"].startswith("In 2.1.2, torchmatrix cannot find torch._dynamo.is_compiling")
    first_runs = real_command.records("checked")
    assert [each["watched"]["compile"]["graphs"] for each in first_runs if each["column"] == "2.4.0"] == [1]


@pytest.mark.slow
def test_a_release_that_does_not_count_skipped_cuda_graphs_is_no_better(real_command):
    answer, compiles = compile_answer(real_command, SKIPS_CUDA_GRAPHS, "2.1.2,2.4.0", status=3)
    assert [each["skipped_cuda_graphs"] for each in compiles] == [None, 1]
    assert (answer["status"], answer["is_worse"]) == ("unchecked", False)
    assert "In 2.1.2, torchmatrix cannot see skipped CUDA graphs" in answer["summary"]
    assert "No question is settled: compile could be checked only in part" in real_command(
        "report", "run", "--format", "md"
    )
