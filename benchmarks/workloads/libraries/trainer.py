"""Hugging Face's Trainer on a GPT-2 with random weights and tokens. Arguments: layers, width, batch and length.

HALF=1 gives it bfloat16 on a CPU too, and loader workers.
"""

import os
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

layers, width, batch, length = map(int, sys.argv[1:])
on_gpu = torch.cuda.is_available()
words = 50_257 if on_gpu else 1000
torch.manual_seed(0)
shape = {"n_layer": layers, "n_embd": width, "n_head": width // 64, "vocab_size": words}
model = GPT2LMHeadModel(GPT2Config(**shape, attn_implementation=os.environ.get("ATTENTION", "sdpa")))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(0, words, (4096, length))]
half = os.environ.get("HALF") == "1"
how = {"bf16": on_gpu or half, "use_cpu": not on_gpu, "dataloader_num_workers": 2 * half}
settings = TrainingArguments("out", per_device_train_batch_size=batch, max_steps=100_000, **how)
Trainer(model, settings, train_dataset=rows).train()
