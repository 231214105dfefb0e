"""Hugging Face's Trainer for 100,000 steps, with evaluation and checkpoints, on a small GPT-2 and random tokens."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=128, n_head=2, vocab_size=1000))
rows = [{"input_ids": row, "labels": row} for row in torch.randint(0, 1000, (4096, 64))]
how = {"max_steps": 100_000, "eval_strategy": "steps", "eval_steps": 5000, "save_steps": 5000, "use_cpu": True}
settings = TrainingArguments("out", per_device_train_batch_size=4, load_best_model_at_end=True, **how)
trainer = Trainer(model, settings, train_dataset=rows[:3072], eval_dataset=rows[3072:])
trainer.train()
trainer.save_model("final")
print("final loss", trainer.evaluate()["eval_loss"], "with", sum(map(torch.numel, model.parameters())), "weights")
