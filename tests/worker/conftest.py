import pytest

from torchmatrix.worker import patches


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(patches, "_patches", [])
    monkeypatch.setattr(patches, "_noted", [])
    monkeypatch.setattr(patches, "_finder", patches._Finder())
    monkeypatch.setattr("sys.meta_path", list(patches.sys.meta_path))
