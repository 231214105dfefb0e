"""Runs a program under plain Python, and ends it after its first update, or with `call` after a module's first call."""

import os
import runpy
import sys

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

end, sys.argv = sys.argv[1], sys.argv[2:]
register = torch.nn.modules.module.register_module_forward_hook if end == "call" else register_optimizer_step_post_hook
register(lambda *_: os._exit(0))
sys.path[0] = os.getcwd()
runpy.run_path(sys.argv[0], run_name="__main__")
sys.exit("it took no step")
