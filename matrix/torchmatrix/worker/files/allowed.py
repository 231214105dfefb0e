"""The places, besides torchmatrix's own and those of --writable, where the user's code really writes."""

from __future__ import annotations

import contextlib
import os

from torchmatrix.worker.files.paths import is_below

DEVICES = ("/dev", "/proc")  # CUDA does not start without both
SHARED_MEMORY = "/dev/shm"  # loaders need it, but people keep files there too


def download_caches() -> list[str]:
    """Return the folders for the downloads of torch.hub and Hugging Face. They are made here, as a rule needs that."""
    get = os.environ.get
    caches = get("XDG_CACHE_HOME") or "~/.cache"
    hugging_face = get("HF_HOME") or os.path.join(caches, "huggingface")
    folders = [
        os.path.join(get("TORCH_HOME") or os.path.join(caches, "torch"), "hub"),
        get("HF_HUB_CACHE") or get("HUGGINGFACE_HUB_CACHE") or os.path.join(hugging_face, "hub"),
        get("HF_DATASETS_CACHE") or os.path.join(hugging_face, "datasets"),
        get("HF_MODULES_CACHE") or os.path.join(hugging_face, "modules"),
        get("HF_XET_CACHE") or os.path.join(hugging_face, "xet"),
        get("TRANSFORMERS_CACHE"),
    ]
    own = (os.getcwd(), os.path.realpath(os.path.expanduser("~")))
    found = []
    for folder in (os.path.realpath(os.path.expanduser(each)) for each in folders if each):
        if not any(is_below(each, folder) for each in own):  # such a folder holds more than downloads
            with contextlib.suppress(OSError):
                os.makedirs(folder, exist_ok=True)
                found.append(folder)
    return found
