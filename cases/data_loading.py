"""The loader's own cost."""

from torch.utils.data import DataLoader, TensorDataset

from torchmatrix import case


def _epoch(bench, **options):
    dataset = TensorDataset(bench.randn(256, 32, device="cpu"), bench.randint(0, 10, (256,), device="cpu"))
    loader = DataLoader(dataset, batch_size=32, **options)
    return lambda: list(loader)


@case(tags=["data"])
def collate(bench):
    """An epoch of 256 samples in the main process."""
    return _epoch(bench)


@case(tags=["data", "extra"])
def with_worker(bench):
    """The same through a worker process."""
    return _epoch(bench, num_workers=1, persistent_workers=True)
