"""A model that is compiled with CUDA graphs. With PLANT=1 one gradient in it is 1% wrong."""

import os

import torch
from torch import nn

FACTOR = 1.01 if os.environ.get("PLANT") == "1" else 1.0


class Off(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * FACTOR


class Net(nn.Sequential):
    def forward(self, x):
        return self[1](Off.apply(self[0](x)).tanh())


net = Net(nn.Linear(256, 256), nn.Linear(256, 10)).cuda()
compiled, optimizer = torch.compile(net, mode="reduce-overhead"), torch.optim.AdamW(net.parameters())
for _ in range(200):
    optimizer.zero_grad()
    compiled(torch.randn(64, 256, device="cuda")).square().mean().backward()
    optimizer.step()
