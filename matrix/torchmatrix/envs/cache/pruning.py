"""What `torchmatrix envs` lists and removes."""

import shutil
from collections.abc import Callable
from datetime import datetime

from torchmatrix.envs.cache import downloads
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.cache.sizes import free_bytes, size_text
from torchmatrix.envs.cache.space import Holding, Space, remove_if_idle

HEADINGS = ("torch", "source", "python", "with", "size", "unshared", "last used", "state")


def listing(cap_bytes: int | None) -> tuple[list[tuple[str, ...]], str]:
    """Return a row for each environment, the most recently used first, and a line of totals."""
    cache = Cache()
    space = Space(cache, cap_bytes, print)
    rows = [_row(holding) for holding in reversed(space.holdings())]
    return rows, (
        f"{cache.root} holds {size_text(space.used_bytes())} with its downloads, counting shared files once. "
        f"The cap is {size_text(space.cap_bytes)}, and the disk has {size_text(free_bytes(cache.root))} free."
    )


def prune(cap_bytes: int | None, tell: Callable[[str], None], *, everything: bool, dry_run: bool) -> None:
    cache = Cache()
    space = Space(cache, cap_bytes, tell)
    with cache.changing(tell):
        before = space.used_bytes()
        surplus = space.surplus(everything=everything)
        for holding, freed_bytes in surplus:
            if dry_run or remove_if_idle(holding.entry):
                tell(
                    f"{'Would remove' if dry_run else 'Removed'} {holding.entry.folder.name} ({size_text(freed_bytes)})"
                )
        if dry_run:
            tell(f"Would free {size_text(sum(freed for _, freed in surplus))}, and any downloads that nothing uses.")
            return
        downloads.sweep(cache)
        if everything:
            shutil.rmtree(cache.bytecode, ignore_errors=True)
        after = space.used_bytes()
        tell(f"Freed {size_text(max(0, before - after))}. The cache holds {size_text(after)}.")
        if everything and (kept := cache.entries()):
            tell(f"Kept, since a run is using them: {', '.join(entry.folder.name for entry in kept)}")


def _row(holding: Holding) -> tuple[str, ...]:
    size = (size_text(sum(holding.files.values())), size_text(holding.own_bytes))
    if holding.ready is None:
        state = "installing" if holding.in_use else "unfinished"
        return (holding.entry.folder.name.rpartition("-")[0], "", "", "", *size, "", state)
    recipe = holding.ready.recipe
    packages = f"{len(recipe.requirements)} exact versions" if recipe.locked else " ".join(recipe.requirements)
    used = f"{datetime.fromtimestamp(holding.entry.last_used()):%Y-%m-%d %H:%M}"
    return (recipe.torch, recipe.source, recipe.python, packages, *size, used, "in use" if holding.in_use else "ready")
