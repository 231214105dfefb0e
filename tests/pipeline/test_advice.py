from torchmatrix.measure.advice import word_failure
from torchmatrix.measure.workers.interface import CellEnded
from torchmatrix.model.cases import Case
from torchmatrix.model.columns import Column


def test_a_long_error_is_cut_and_its_advice_is_kept_whole():
    advice = "Its write to /v1. 2/a cannot be made private here. To let it really write, give --writable /v1. 2"
    ended = CellEnded("failed", "OSError: " + "It went wrong. " * 1000, {"advice": advice})
    message, _ = word_failure(ended, Case(id="a", file="a.py"), Column(id="c", spec="c"), "cpu")
    assert message.endswith(f"It went wrong. {advice}")
    assert len(message) < 2200
