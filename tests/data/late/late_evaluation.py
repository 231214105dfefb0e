"""With SIDE=b, one layer computes something else in evaluation, which first happens after step 100,000."""
import os

import torch


class Scale(torch.nn.Module):
    def forward(self, x):
        return x * (1.1 if os.getenv("SIDE") == "b" and not self.training else 1.0)


model = torch.nn.Sequential(torch.nn.Linear(8, 8), Scale(), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
step = 0
while step < 1_000_000:
    optimizer.zero_grad()
    model.train()(torch.randn(16, 8)).square().mean().backward()
    optimizer.step()
    step += 1
    if step % 100_000 == 0:
        with torch.no_grad():
            scores = [model.eval()(torch.randn(16, 8)) for _ in range(500)]
