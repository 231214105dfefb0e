import torch


def test_shape():
    assert torch.nn.Linear(4, 2)(torch.ones(3, 4)).shape == (3, 2)
