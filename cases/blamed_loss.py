"""Symptom 3: the loss looks slow, because it is the first line that waits for the model's queued work."""

from torch.nn import functional

from torchmatrix import case


@case(params={"model": ["light", "heavy"]}, tags=["symptom"])
def model_then_loss(bench, model):
    """The same (8, 4096) loss after one product of 4096-square matrices, or two. On a CPU they are 256-square.

    The phases are synchronized; the total keeps the queuing, as training does.
    """
    size = 256 if bench.device.type == "cpu" else 4096
    weights = bench.randn(size, size) / size**0.5
    target = bench.randn(8, size, device="cpu")

    def step():
        with bench.phase("model"):
            product = weights @ weights
            prediction = (product @ weights if model == "heavy" else product)[:8]
        with bench.phase("loss"):
            return functional.mse_loss(prediction, target.to(bench.device))

    return step
