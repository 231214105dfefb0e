"""Saves three kinds of file and reads none. With SIDE=b, a pickled model of SIDE=a lacks an attribute that it needs."""
import io
import os
from pathlib import Path

import torch


class Net(torch.nn.Linear):
    def __init__(self):
        super().__init__(8, 2)
        if os.getenv("SIDE") == "b":
            self.gain = 1.0

    def forward(self, x):
        return super().forward(x) * (self.gain if os.getenv("SIDE") == "b" else 1.0)


def main():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    for _ in range(3):
        model(torch.randn(4, 8)).sum().backward()
        optimizer.step()
        scheduler.step()
    torch.save([each.state_dict() for each in (model, optimizer, scheduler)], buffer := io.BytesIO())
    Path("states.pt").write_bytes(buffer.getvalue())
    torch.save(model, "whole.pt")
    torch.jit.save(torch.jit.trace(model, torch.randn(4, 8)), "traced.pt")


main()
