"""Needs a GPU. It warms up, and times once with synchronization and once with events."""
import time

import torch

weights = torch.randn(4096, 4096).cuda()
weights @ weights
for step in range(6):
    torch.cuda.synchronize()
    began = time.perf_counter()
    weights @ weights
    torch.cuda.synchronize()
    print(time.perf_counter() - began)
for step in range(6):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    weights @ weights
    end.record()
    end.synchronize()
    print(start.elapsed_time(end))
