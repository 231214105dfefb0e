"""What a release lacks of the private names that the workers use, and what that does to an answer."""

import pytest

from fakes.command import answers

pytestmark = [pytest.mark.real, pytest.mark.counted, pytest.mark.timeout(1800)]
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


def compile_answer(command, source, releases, status):
    command("run", command.write("p.py", source), "--torch", releases, *ONLY_COMPILE, status=status)
    results = command.read("run/results.json")
    return answers(results)["compile"], results["compiles"]


def test_compiled_code_is_counted_or_unchecked_without_is_compiling(real_command):
    answer, _ = compile_answer(real_command, WITHOUT_IS_COMPILING, "2.1.2,2.4.0", status=3)
    assert answer["status"] == "unchecked"
    assert answer["summary"].startswith("In 2.1.2, torchmatrix cannot find torch._dynamo.is_compiling")
    first_runs = real_command.records("checked")
    assert [each["watched"]["compile"]["graphs"] for each in first_runs if each["column"] == "2.4.0"] == [1]


def test_a_release_that_does_not_count_skipped_cuda_graphs_is_no_better(real_command):
    answer, compiles = compile_answer(real_command, SKIPS_CUDA_GRAPHS, "2.1.2,2.4.0", status=3)
    assert [each["skipped_cuda_graphs"] for each in compiles] == [None, 1]
    assert (answer["status"], answer["is_worse"]) == ("unchecked", False)
    assert "In 2.1.2, torchmatrix cannot see skipped CUDA graphs" in answer["summary"]
