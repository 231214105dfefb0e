"""Names Inductor's kernels after the module and the line that they come from, so that two columns' can be paired.

The place is written into the kernel's name, and so outlives the process that compiled it.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.process.failures import users_place

_MARKED = re.compile(r"(?:graph_\d+_)?(\w+?)_from([0-9a-f]*)x_\d\w*")
_GRAPH = re.compile(r"## Call CompiledFxGraph \w+ ##")
_LONGEST = 60  # of the operators and of the place, since names become those of files


def mark_kernels() -> None:
    # As a changed setting, this also keeps the unmarked kernels in the cache from being used.
    patches.replace("torch._inductor.config:cpp.enable_kernel_profile", lambda _: True, needed_by=())
    patches.replace("torch._inductor.utils:get_fused_kernel_name", _marking, needed_by=())


def readable(name: str) -> str:
    """Return a generated kernel's name with its place and without its number, and a graph's without its hash."""
    marked = _MARKED.fullmatch(name)
    if marked is None:
        return _GRAPH.sub("a compiled graph", name)
    place = bytes.fromhex(marked[2]).decode(errors="ignore")
    return f"{marked[1]} ({place})" if place else marked[1]


def _marking(real: Any) -> Any:
    def marked(schedule: Any, *more: Any, **options: Any) -> str:
        place = ""
        with contextlib.suppress(Exception):  # all of this is private to Inductor
            origins = patches.find("torch._inductor.utils:aggregate_origins", needed_by=())(schedule)
            place = Counter(filter(None, map(_place, origins))).most_common(1)[0][0]
        return f"{real(schedule, *more, **options)[:_LONGEST]}_from{place.encode()[:_LONGEST].hex()}x"

    return marked


def _place(node: Any) -> str:
    modules = list((node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}).values())
    words = re.findall(r"\w+", modules[-1][0]) if modules else []
    module = ".".join(word for word in words[2:] if word not in ("_modules", "_orig_mod"))
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    own = users_place((file, int(line)) for file, line in frames)
    return ", ".join(filter(None, [module, own and f"{os.path.basename(own[0])}:{own[1]}"]))
