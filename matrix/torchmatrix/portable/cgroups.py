"""Reads the limits of this process's cgroup and of those above it, as a container, Slurm or systemd sets them."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Iterator

_ROOT = Path("/")
# The limit, the use, and the prefix in memory.stat of the counters that include lower groups; for version 2, then 1.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))


def quota_cores(root: Path = _ROOT) -> float | None:
    """Return how many cores' time this process may use."""
    quotas = []
    for group in _groups(root):
        words = " ".join(_text(group / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")).split()
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def free_bytes(on_machine: int, root: Path = _ROOT) -> int:
    """Return how much of the machine's free memory this process may take. Cached files count as free."""
    free = [on_machine]
    for group in _groups(root):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            if (limit := _text(group / limit_file)).isdigit():
                words = _text(group / "memory.stat").split()
                counters = dict(zip(words[::2], words[1::2]))
                cached = sum(int(counters.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
                free.append(int(limit) - max(0, int(_text(group / use_file) or 0) - cached))
    return max(0, min(free))


def _groups(root: Path) -> Iterator[Path]:
    """Yield their folders. In a container only the top one may exist, which is then the container's own."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(errors="surrogateescape").strip()
    return ""
