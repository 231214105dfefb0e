import torch

IDS = torch.arange(50000) * 7919 % 1000


def count():
    return len(torch.unique(IDS))
