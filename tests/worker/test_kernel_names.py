"""Names in a profile must be the same in two columns, or their rows are not paired."""

from torchmatrix.worker.explaining.kernels import readable


def test_what_differs_between_compilations_is_left_out():
    assert readable(f"graph_3_cpp_fused_gelu_from{b'act, p.py:8'.hex()}x_0") == "cpp_fused_gelu (act, p.py:8)"
    assert readable("## Call CompiledFxGraph ft6itz4g ##") == readable("## Call CompiledFxGraph fq2x7k ##")
    assert readable("aten::mul") == "aten::mul"
