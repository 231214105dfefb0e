"""Needs a GPU. Its steps seem to slow down a hundredfold once the launch queue is full."""
import time

import torch
from torch import nn

sizes = [784, *[15000] * 10, 10]
layers = [part for a, b in zip(sizes, sizes[1:]) for part in (nn.Linear(a, b, device="cuda"), nn.ReLU())]
model = nn.Sequential(*layers[:-1])
batch = torch.randn(500, 784, device="cuda")
with torch.no_grad():
    for step in range(60):
        began = time.time()
        model(batch)
        print(step, time.time() - began)
