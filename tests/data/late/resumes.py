"""Resumes if it finds a checkpoint. With SIDE=b it cannot resume from that of SIDE=a, whose keys are other ones."""
import os

import torch
from torch.utils.data import DataLoader, TensorDataset

KEY = "weights" if os.getenv("SIDE") == "b" else "model"
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.Adam(model.parameters())
loader = DataLoader(TensorDataset(torch.randn(6400, 8)), batch_size=4)
if os.path.exists("last.pt"):
    model.load_state_dict(torch.load("last.pt")[KEY])
for epoch in range(10_000):
    for number, (batch,) in enumerate(loader):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    torch.save({KEY: model.state_dict(), "optimizer": optimizer.state_dict()}, "last.tmp")
    os.replace("last.tmp", "last.pt")
