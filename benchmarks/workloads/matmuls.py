"""The first symptom as a script: five steps of about 3110 new matrices, each times its transpose."""

import random
import time

import torch

for count in range(3110, 3115):
    matrices = [torch.randn(random.randint(2, 299), random.randint(2, 299), device="cuda") for _ in range(count)]
    torch.cuda.synchronize()
    began = time.perf_counter()
    for matrix in matrices:
        product = torch.matmul(matrix, matrix.T)
    torch.cuda.synchronize()
    print(f"{count} matrices took {1000 * (time.perf_counter() - began):.0f} ms")
