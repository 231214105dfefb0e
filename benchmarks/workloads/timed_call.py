"""Times a call of a few microseconds itself. Its optimizer loads Dynamo from torch 2.1 on, and not before."""

import statistics
import time

import torch

weight = torch.zeros(8, requires_grad=True)
optimizer, x, times_s = torch.optim.SGD([weight], lr=0.1), torch.ones(8), []
for _ in range(20_000):
    began = time.perf_counter()
    (x * x).add_(x).neg_()
    times_s.append(time.perf_counter() - began)
print(statistics.fmean(times_s))
