"""timm's pretrained resnet18 on random images. With HALF=1 it runs in bfloat16 autocast."""

import os

import timm
import torch

torch.manual_seed(0)
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=os.environ.get("HALF") == "1"):
    for _ in range(100_000):
        print(model(torch.rand(2, 3, 128, 128)).argmax(1).tolist())
