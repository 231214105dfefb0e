"""Trains without end. MODEL and LOADER are how many units of work each does for a batch."""

import os

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Batches(Dataset):
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        rows = torch.ones(128, 256)
        for _ in range(int(os.environ.get("LOADER", "0"))):
            torch.linspace(0, 1, 40_000).sin()
        return rows


model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(int(os.environ.get("MODEL", "1")))))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
for batch in DataLoader(Batches(), batch_size=None, num_workers=int("LOADER" in os.environ)):
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()
