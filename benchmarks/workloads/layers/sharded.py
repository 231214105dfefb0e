"""FSDP2 over NCCL, with a fault in one layer where PLANT says so."""

import os

import torch
from torch import distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

dist.init_process_group("nccl")
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
net = nn.Sequential(*(nn.TransformerEncoderLayer(256, 4, dropout=0.0, batch_first=True) for _ in range(3))).cuda()
for layer in net:
    fully_shard(layer)
fully_shard(net)
optimizer = torch.optim.AdamW(net.parameters(), 1e-3, betas=(0.5 if os.environ.get("PLANT") == "beta" else 0.9, 0.999))
for _ in range(100000):
    x = torch.randn(16, 64, 256, device="cuda")
    (net(x) - x.roll(1, 1)).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
