import time

import torch

labels = torch.randint(0, 10, (100_000,))
for epoch in range(5):
    began = time.time()
    for _ in range(10):
        classes = labels.unique()
    print(epoch, time.time() - began)
