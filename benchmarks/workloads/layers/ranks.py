"""Ranks on one GPU: `nccl 1`, or `gloo 2`, since NCCL refuses two on one card. It spawns them unless torchrun has.

With PLANT=1, the last rank computes `1` wrongly from step 3 on.
"""

import os
import sys

import torch
from torch import distributed, multiprocessing, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Gain(nn.Module):
    gain = 1.0

    def forward(self, x):
        return x * self.gain


def train(rank, backend, ranks):
    distributed.init_process_group(backend, rank=rank, world_size=ranks)
    net = nn.Sequential(nn.Linear(256, 256), Gain(), nn.Linear(256, 1)).to(DEVICE)
    parallel, optimizer = nn.parallel.DistributedDataParallel(net), torch.optim.SGD(net.parameters(), 0.01)
    for step in range(1, 41):
        net[1].gain = 1.05 if os.environ.get("PLANT") == "1" and rank == ranks - 1 and step >= 3 else 1.0
        optimizer.zero_grad()
        parallel(torch.randn(64, 256, device=DEVICE)).square().mean().backward()
        optimizer.step()
    distributed.destroy_process_group()


if __name__ == "__main__":
    backend, ranks = sys.argv[1], int(sys.argv[2])
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]), backend, ranks)
    else:
        os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="29500")
        multiprocessing.spawn(train, (backend, ranks), nprocs=ranks)
