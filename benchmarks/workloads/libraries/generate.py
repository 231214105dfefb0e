"""Greedy generation with the pretrained distilgpt2. With HALF=1 its weights are in bfloat16."""

import os

from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME)
model = model.bfloat16() if os.environ.get("HALF") == "1" else model
for number in range(1000):
    prompt = tokenizer(f"Chapter {number}. The", return_tensors="pt")
    print(tokenizer.decode(model.generate(**prompt, max_new_tokens=4, pad_token_id=tokenizer.eos_token_id)[0]))
