"""Symptom 4: `.to(device)` or `empty_cache()` seems to take seconds, since it waits for queued work."""

import torch
from torch.utils.data import DataLoader, TensorDataset

from torchmatrix import case


@case(params={"by": ["row", "batch"]}, tags=["symptom"])
def copy(bench, by):
    """A (450, 10) batch copied to the device row by row, or at once."""
    batch = bench.randn(450, 10, device="cpu")
    if by == "batch":
        return lambda: batch.to(bench.device, copy=True)
    return lambda: [row.to(bench.device, copy=True) for row in batch][-1]


@case(params={"memory": ["pageable", "pinned"]}, devices=["cuda"], tags=["symptom"])
def upload(bench, memory):
    """40 MB from the host to the device."""
    data = bench.rand(10_000_000, device="cpu")
    if memory == "pinned":
        data = data.pin_memory()
    return lambda: data.to(bench.device, non_blocking=True)[-1]


@case(params={"workers": [0, 8], "pin_memory": [False, True]}, devices=["cuda"], tags=["symptom", "data"])
def loader(bench, workers, pin_memory):
    """An epoch of 16 batches of (4500, 10), each moved to the device."""
    dataset = TensorDataset(bench.randn(16, 4500, 10, device="cpu"))
    batches = DataLoader(
        dataset, batch_size=None, num_workers=workers, pin_memory=pin_memory, persistent_workers=workers > 0
    )
    return lambda: [batch.to(bench.device, non_blocking=True) for (batch,) in batches][-1]


@case(params={"empty_cache": [False, True]}, devices=["cuda"], tags=["symptom"])
def inference_loop(bench, empty_cache):
    """Four batches through a model, with and without `empty_cache()` after each."""
    batch = bench.randn(4500, 10, device="cpu")
    first, hidden = bench.randn(10, 4096), bench.randn(4096, 4096) / 64

    def loop():
        for _ in range(4):
            with bench.phase("copy"):
                inputs = batch.to(bench.device)
            with bench.phase("model"):
                scores = (inputs @ first @ hidden).mean(1)
            if empty_cache:
                with bench.phase("empty_cache"):
                    torch.cuda.empty_cache()
        return scores

    return loop
