"""Words what a silent process is doing, from the stack that it has written."""

import os
import re

_FRAME = re.compile(r'^\s*File "(.+)", line (\d+) in (.+)$', re.M)
_KNOWN = {
    "compiling": re.compile(r"/torch/_(inductor|functorch/_?aot)|/torch/_dynamo/convert_frame|/triton/|cpp_extension"),
    "downloading": re.compile(r"/huggingface_hub/file_download|/torch/hub\.py|/datasets/utils|/urllib/request"),
    "importing": re.compile(r"^<frozen importlib"),
    "waiting for data": re.compile(r"/torch/utils/data/"),
}
_NOT_THE_USERS = re.compile(r"-packages/|^<|/lib/python3|/torchmatrix/worker/|/compiled/")
_WAITS = re.compile(r"/multiprocessing/\w+\.py join|/subprocess\.py _?(wait|communicate)|/distributed/elastic/agent/")
_RUNS_COMPILED_CODE = re.compile(r"runtime_wrappers|/output_code\.py|/_inductor/(utils|cudagraph_trees)\.py")


def waits_for_a_process(stack: str) -> bool:
    return any(_WAITS.search(f"{file} {function}") for file, _, function in _FRAME.findall(stack)[:4])


def activity(stack: str) -> tuple[str, str]:
    """Return such as "compiling" and ", at train.py:31". The stack has its innermost frame first."""
    frames = _FRAME.findall(stack)
    own = next((at for at, frame in enumerate(frames) if not _NOT_THE_USERS.search(frame[0])), len(frames))
    below = [file for file, _, _ in frames[:own] if not _RUNS_COMPILED_CODE.search(file)]
    doing = next((word for word, pattern in _KNOWN.items() if any(map(pattern.search, below))), "running")
    return doing, "".join(f", at {os.path.basename(file)}:{line}" for file, line, _ in frames[own : own + 1])
