"""What a run's workers may really write and send, and the caches that their compilers get."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from torchmatrix.config.settings import Settings
from torchmatrix.errors import TorchmatrixError
from torchmatrix.portable.addresses import ANYWHERE
from torchmatrix.portable.messages import Protection, Task
from torchmatrix.resources import COMPILED, cache_folder
from torchmatrix.store.folder import file_name

# Each names a cache that would otherwise be the user's own, or be filled anew by every process.
_CACHE_VARIABLES = (
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "TRITON_HOME", "TORCH_EXTENSIONS_DIR"),
    *("PYTORCH_KERNEL_CACHE_PATH", "CUDA_CACHE_PATH", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR"),
)
_IN_USE = "in-use"


class Rights(NamedTuple):
    writable: list[str]
    may_publish: bool
    keeps_files: bool
    is_built_in: bool
    network: list[str]
    compiled: Path  # holds each column's caches, until the run ends

    def cache_variables(self, column: str) -> dict[str, str]:
        folders = {name: self.compiled / file_name(column) / name.lower() for name in _CACHE_VARIABLES}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        return {name: str(folder) for name, folder in folders.items()}

    def protection(self, column: str, task: Task) -> Protection:
        """Return a task's protection, which lets it write what it was asked for."""
        asked = [os.path.dirname(trace)] if (trace := task.get("trace")) else []
        asked += filter(None, [task.get("exchange")])
        if kept := task.get("keep_files"):
            os.makedirs(kept, exist_ok=True)
            asked.append(kept)
        # With its loops cut short a program saves and publishes a barely trained model, so nothing of that is real.
        is_real = "passes" not in task.get("late", {})
        writable = [*self.writable * is_real, *asked, str(self.compiled / file_name(column))]
        return {
            "writable": writable,
            "may_publish": self.may_publish and is_real,
            "network": self.network * is_real,
            "is_built_in": self.is_built_in,
        }


@contextlib.contextmanager
def rights_of(settings: Settings, is_built_in: bool) -> Iterator[Rights]:
    writable = [os.path.abspath(os.path.expanduser(path)) for path in settings.really_written]
    # The hosts of trackers are not known, so --allow-publishing needs all, unless some are named.
    network = list(settings.allow_network) or [ANYWHERE] * settings.allow_publishing
    with _folder_for_compilers() as compiled:
        yield Rights(writable, settings.allow_publishing, settings.keep_files, is_built_in, network, compiled)


@contextlib.contextmanager
def _folder_for_compilers() -> Iterator[Path]:
    """Give a new folder in the cache, and remove those that killed runs have left."""
    parent = cache_folder() / COMPILED
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with FileLock(parent / ".lock"):
            for marker in parent.glob(f"*/{_IN_USE}"):
                with contextlib.suppress(Timeout, OSError), FileLock(marker, blocking=False):
                    shutil.rmtree(marker.parent, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(dir=parent))
            (in_use := FileLock(folder / _IN_USE)).acquire()
    except OSError as error:
        raise TorchmatrixError(f"cannot write to {parent}: {error.strerror}; set TORCHMATRIX_CACHE") from None
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        in_use.release()
