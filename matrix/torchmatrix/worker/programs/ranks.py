"""Starts a program's other ranks as `torchrun --standalone` would. They are followed like any forked copy."""

from __future__ import annotations

import os
import sys
import threading
import time

from torchmatrix.portable.messages import Task
from torchmatrix.portable.names import ALL_GPUS, SCRATCH
from torchmatrix.worker.process.link import Link
from torchmatrix.worker.programs.ports import free_port

_FAILING_S = 2
_AS_TORCHRUN = {
    "GROUP_RANK": "0",
    "GROUP_WORLD_SIZE": "1",
    "ROLE_NAME": "default",
    "TORCHELASTIC_RUN_ID": "none",
    "TORCHELASTIC_RESTART_COUNT": "0",
    "TORCHELASTIC_MAX_RESTARTS": "0",
    "TORCHELASTIC_USE_AGENT_STORE": "False",  # there is no agent, so rank 0 holds the store
}


class Ranks:
    def __init__(self, link: Link, task: Task) -> None:
        self._link, self._count = link, task.get("nproc") or 0
        self._watchers: list[threading.Thread] = []
        if (self._count > 1 or task.get("starts_ranks")) and ALL_GPUS in os.environ:
            os.environ["CUDA_VISIBLE_DEVICES"] = os.environ[ALL_GPUS]

    def start(self) -> None:
        """Fork the other ranks."""
        if not self._count:
            return
        self._set_shared_variables()
        pids = {}
        for rank in range(self._count - 1, -1, -1):
            if rank and (pid := os.fork()):
                pids[rank] = pid
                continue
            os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)))
            if rank:
                return
        self._watchers = [threading.Thread(target=self._watch, args=each, daemon=True) for each in pids.items()]
        for watcher in self._watchers:
            watcher.start()

    def finish(self) -> None:
        for watcher in self._watchers:
            watcher.join()

    def let_others_fail_first(self) -> None:
        """Wait a moment, since an error in rank 0 is often only the lost connection to a rank that is failing."""
        deadline = time.monotonic() + _FAILING_S
        for watcher in self._watchers:
            watcher.join(max(0.0, deadline - time.monotonic()))

    def _set_shared_variables(self) -> None:
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(self._count)))
        os.environ.update(_AS_TORCHRUN, TORCHELASTIC_ERROR_FILE=os.path.join(os.environ[SCRATCH], "error.json"))
        is_old = getattr(sys.modules.get("torch"), "__version__", "").startswith(("1.", "2.0.", "2.1."))
        os.environ.setdefault(f"{'' if is_old else 'TORCH_'}NCCL_ASYNC_ERROR_HANDLING", "1")

    def _watch(self, rank: int, pid: int) -> None:
        """End the task when a rank fails, since rank 0 might wait for it for ever."""
        if os.waitpid(pid, 0)[1]:
            self._link.end_with({"error": f"rank {rank} failed; the log has its error"})
