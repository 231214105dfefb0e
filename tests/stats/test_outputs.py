import pytest
from msgspec.structs import replace

from torchmatrix.analysis.outputs import compare_outputs
from torchmatrix.model.records import Checked, Leaf

LEAF = Leaf(path="", dtype="float32", shape=(2,), digest="a", scale=1.0, values=(1.0, -1.0))


def checked(leaf=LEAF, **fields):
    return Checked(case="c", column="x", leaves=(leaf,), **{"inputs": "same"} | fields)


@pytest.mark.parametrize(
    ("change", "output"),
    [
        ({}, "same"),
        ({"digest": "b", "values": (1.000001, -1.0)}, "close"),
        ({"digest": "b", "values": (1.01, -1.0)}, "different"),
        ({"digest": "b", "nans": 1}, "different"),
        ({"shape": (1, 2)}, "different"),
        ({"dtype": "float64"}, "different"),
        ({"path": "[0]"}, "different"),
    ],
)
def test_changes(change, output):
    assert compare_outputs(checked(), checked(replace(LEAF, **change)), False).output == output


@pytest.mark.parametrize(("dtype", "output"), [("bfloat16", "close"), ("float32", "different"), ("int64", "different")])
def test_tolerance_follows_the_dtype(dtype, output):
    old = replace(LEAF, dtype=dtype)
    assert (
        compare_outputs(checked(old), checked(replace(old, digest="b", values=(1.008, -1.0))), False).output == output
    )


@pytest.mark.parametrize("doubt", [{"drew": True}, {"drew_inputs": True, "inputs": "other"}, {"repeatable": False}])
def test_randomness_is_never_a_wrong_result(doubt):
    other = replace(LEAF, digest="b", values=(5.0, 5.0))
    assert compare_outputs(checked(), checked(other, **doubt), False).output == "unchecked"
    assert compare_outputs(checked(), checked(other, drew_inputs=True), False).output == "different"
    assert compare_outputs(checked(), checked(other), True).output == "unchecked"
