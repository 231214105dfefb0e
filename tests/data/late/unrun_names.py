"""Runs everywhere. Line 7 would fail from 2.0 on, and the guarded lines would not."""
import sys

import torch

if "--spectrum" in sys.argv:
    print(torch.symeig(torch.eye(2)))
    if hasattr(torch, "_six"):
        print(torch._six.inf)
    print(torch.never_existed)
