from pathlib import Path

import torch
from torch import nn


class Vocabulary(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(500, 64)

    def forward(self, tokens):
        present = torch.unique(tokens)
        return self.table(tokens[:, 0]) + self.table(present).mean(0)


model = nn.Sequential()
model.add_module("words", Vocabulary())
model.add_module("head", nn.Sequential(nn.Linear(64, 512), nn.GELU(), nn.Linear(512, 10)))
optimizer = torch.optim.AdamW(model.parameters())
tokens, labels = torch.randint(500, (128, 512)), torch.randint(10, (128,))
path = Path("checkpoint.pt")
for step in range(10_000_000):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(tokens), labels).backward()
    optimizer.step()
    if step % 100 == 0:
        torch.save({"weights": model.state_dict(), "path": path}, path)
model.load_state_dict(torch.load(path)["weights"])
