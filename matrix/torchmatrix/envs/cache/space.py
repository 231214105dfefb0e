"""Keeps the cache under its cap, and the disk from filling, by evicting the least recently used environments."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from torchmatrix.envs.cache import downloads, locks, sizes
from torchmatrix.envs.cache.layout import Cache, Entry, Ready
from torchmatrix.envs.cache.sizes import GB, size_text
from torchmatrix.errors import BuildError

# Room for about ten CUDA builds: a bisection of all releases, with a few to spare.
DEFAULT_CAP_BYTES = 50 * GB
# Left free for the system and the run itself; a tenth of a small disk.
_RESERVE_BYTES = 5 * GB
_RESERVE_SHARE = 0.1


@dataclass(frozen=True)
class Holding:
    """One environment's place on disk."""

    entry: Entry
    ready: Ready | None
    in_use: bool
    files: sizes.Files
    own_bytes: int  # shared with no other environment, so removing it frees them


class Space:
    def __init__(self, cache: Cache, cap_bytes: int | None, tell: Callable[[str], None]) -> None:
        self._cache = cache
        self._tell = tell
        self.cap_bytes = DEFAULT_CAP_BYTES if cap_bytes is None else cap_bytes

    def used_bytes(self) -> int:
        cache = self._cache
        return sizes.bytes_under(*(entry.folder for entry in cache.entries()), cache.uv, cache.conda, cache.compiled)

    def spare_bytes(self) -> int:
        """Free space beyond the reserve."""
        total, free = sizes.disk_bytes(self._cache.root)
        return free - min(_RESERVE_BYTES, round(total * _RESERVE_SHARE))

    def can_hold(self, total_bytes: int) -> bool:
        """Return whether environments of this size fit once all others are evicted."""
        return total_bytes <= self.cap_bytes and self._disk_could_hold(total_bytes)

    def make_room(self, needed_bytes: int) -> None:
        """Evict environments until a new one fits.

        The cap gives way to environments in use; the disk cannot. The caller holds `cache.changing`.
        """
        if self._disk_could_hold(needed_bytes):  # or else evicting would lose environments and gain nothing
            self._evict_until(lambda: self.spare_bytes() >= needed_bytes and self._is_under_cap(needed_bytes))
        if self.spare_bytes() < needed_bytes:
            raise BuildError(
                f"it needs about {size_text(needed_bytes)}, which would fill the disk of {self._cache.root} "
                f"({size_text(sizes.free_bytes(self._cache.root))} free). Free some space, move the cache with "
                "TORCHMATRIX_CACHE, or use --backend cpu."
            )

    def settle(self) -> None:
        """Evict down to the cap after an install, when its true size is known."""
        if not self._evict_until(self._is_under_cap):
            self._tell(
                f"The environments in use take {size_text(self.used_bytes())}, "
                f"more than the cache's cap of {size_text(self.cap_bytes)}."
            )

    def holdings(self) -> list[Holding]:
        """Return what each environment holds, the least recently used first."""
        files = {entry: sizes.files_under([entry.folder]) for entry in self._cache.entries()}
        owners = Counter(inode for found in files.values() for inode in found)
        return [
            Holding(entry, entry.ready(), _in_use(entry), found, sum(found[i] for i in found if owners[i] == 1))
            for entry, found in files.items()
        ]

    def surplus(self, *, everything: bool) -> list[tuple[Holding, int]]:
        """Return what pruning removes, with the bytes that each frees.

        Unfinished ones, then the oldest above the cap.
        """
        holdings = sorted(self.holdings(), key=lambda holding: holding.ready is not None)
        owners = Counter(inode for holding in holdings for inode in holding.files)
        total = sum({inode: size for holding in holdings for inode, size in holding.files.items()}.values())
        chosen = []
        for holding in holdings:
            if not holding.in_use and (everything or not holding.ready or total > self.cap_bytes):
                owners.subtract(holding.files.keys())
                freed = sum(size for inode, size in holding.files.items() if not owners[inode])
                total -= freed
                chosen.append((holding, freed))
        return chosen

    def _disk_could_hold(self, total_bytes: int) -> bool:
        missing = total_bytes - self.spare_bytes()
        return missing <= 0 or missing <= self.used_bytes()

    def _is_under_cap(self, added_bytes: int = 0) -> bool:
        return self.used_bytes() + added_bytes <= self.cap_bytes

    def _evict_until(self, enough: Callable[[], bool]) -> bool:
        if enough():
            return True
        for entry in self._cache.entries():
            if not entry.ready():
                remove_if_idle(entry)
        downloads.sweep(self._cache)
        for entry, ready in self._cache.ready_entries():
            if enough():
                return True
            if remove_if_idle(entry):
                self._tell(f"Removed the environment of torch {ready.recipe.torch}, the longest unused, to make room.")
                downloads.sweep(self._cache)
        return enough()


def remove_if_idle(entry: Entry) -> bool:
    with locks.exclusive_if_free(entry.lease_file) as idle:
        if idle and entry.is_ours():
            entry.remove()
        return idle


def _in_use(entry: Entry) -> bool:
    with locks.exclusive_if_free(entry.lease_file) as idle:
        return not idle
