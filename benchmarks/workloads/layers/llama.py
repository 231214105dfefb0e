"""A Llama of LAYERS layers in bfloat16 autocast. 22 layers are 1.1 billion parameters. PLANT makes one 5% wrong."""

import os

import torch
from transformers import LlamaConfig, LlamaForCausalLM

env = os.environ.get
config = LlamaConfig(
    vocab_size=32000,
    hidden_size=2048,
    intermediate_size=5632,
    num_attention_heads=32,
    num_key_value_heads=4,
    num_hidden_layers=int(env("LAYERS", 22)),
    attn_implementation=env("ATTENTION", "sdpa"),
    use_cache=False,
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config)
if env("PLANT") == "forward":
    model.model.layers[17].mlp.up_proj.register_forward_hook(lambda module, given, output: output * 1.05)
if env("PLANT") == "backward":
    model.model.layers[5].self_attn.o_proj.register_full_backward_hook(lambda module, passed, _: (passed[0] * 1.05,))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
for step in range(int(env("STEPS", 100000))):
    tokens = torch.randint(0, 32000, (int(env("BATCH", 4)), 2048), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, labels=tokens).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        print(f"step {step} loss {loss.item():.4f}")
print("peak", torch.cuda.max_memory_allocated())
