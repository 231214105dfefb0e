"""A small model fed by loader workers through pinned memory."""

import torch
from torch import nn

data = torch.utils.data.TensorDataset(torch.randn(20000, 256), torch.randint(10, (20000,)))
loader = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=2, pin_memory=True)
net = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)).cuda()
optimizer = torch.optim.SGD(net.parameters(), 0.01)
for _ in range(1000):
    for x, y in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(net(x.cuda(non_blocking=True)), y.cuda(non_blocking=True)).backward()
        optimizer.step()
