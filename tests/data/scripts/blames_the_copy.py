"""Needs a GPU. The copy is charged for the model, and is made row by row besides."""
import time

import torch

first, hidden = torch.randn(10, 8192).cuda(), torch.randn(8192, 8192).cuda()
for batch in torch.randn(6, 4500, 10):
    torch.cuda.empty_cache()
    torch.randn(8192, 8192, device="cuda") @ hidden @ hidden @ hidden @ hidden @ hidden @ hidden @ hidden
    began = time.time()
    rows = [row.to("cuda") for row in batch]
    print("copy", time.time() - began)
    scores = torch.stack(rows) @ first @ hidden
