"""Greedy generation with the pretrained distilgpt2."""

from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME)
for number in range(1000):
    prompt = tokenizer(f"Chapter {number}. The", return_tensors="pt")
    print(tokenizer.decode(model.generate(**prompt, max_new_tokens=4, pad_token_id=tokenizer.eos_token_id)[0]))
