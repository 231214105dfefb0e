"""What `torchmatrix doctor` says about Pythons, the cache and the indexes."""

import shutil

from torchmatrix.config.settings import Sources
from torchmatrix.envs import pythons
from torchmatrix.envs.cache import sizes
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.cache.sizes import size_text
from torchmatrix.envs.cache.space import Space
from torchmatrix.envs.index import pages
from torchmatrix.envs.index.catalog import Catalog
from torchmatrix.envs.index.dead import LiveIndexes
from torchmatrix.envs.index.releases import releases_of
from torchmatrix.envs.index.settings import Indexes, read_indexes, without_login
from torchmatrix.envs.plan.specs import parse_backend
from torchmatrix.errors import TorchmatrixError
from torchmatrix.privacy import scrub

_NEWEST_SOUGHT = "3.15"


def survey(sources: Sources) -> list[tuple[str, str]]:
    """Return rows of a label and a text."""
    cache, indexes = Cache(), read_indexes(sources.offline)
    space = Space(cache, sources.cache_cap_bytes, print)
    sought = pythons.in_order([*pythons.KNOWN[: pythons.KNOWN.index(_NEWEST_SOUGHT) + 1], pythons.RUNNING])
    held = f"{len(cache.ready_entries())} ready, {size_text(space.used_bytes())} of {size_text(space.cap_bytes)}"
    addresses = indexes.addresses()
    if sources.torch_index or sources.backend:
        addresses.append(_pytorch_address(cache, indexes, sources))
    rows = [
        ("Pythons", ", ".join(filter(pythons.find, sought))),
        ("Cache", f"{cache.root} ({held})"),
        ("Free disk", size_text(sizes.free_bytes(cache.root))),
        *(("Index", _answer(address, indexes)) for address in addresses),
        *(("Find links", without_login(link)) for link in indexes.links),
        ("micromamba", shutil.which("micromamba") or "not found; only conda: specs need it"),
    ]
    return [(label, scrub(text)) for label, text in rows]


def _pytorch_address(cache: Cache, indexes: Indexes, sources: Sources) -> str:
    catalog = Catalog(cache, indexes, LiveIndexes(indexes, True, print), sources.torch_index, print)
    return catalog.address(catalog.pytorch_channel(parse_backend(sources.backend or "cpu"))) or ""


def _answer(address: str, indexes: Indexes) -> str:
    if indexes.offline:
        return f"{without_login(address)} (not asked: offline)"
    try:
        usable = [release for release in releases_of(pages.wheels_on_index(address, indexes)) if release.pythons]
    except TorchmatrixError as error:
        return str(error)
    if not usable:
        return f"{without_login(address)} answers, with no torch for this machine"
    return f"{without_login(address)} answers, with torch {usable[0].version} to {usable[-1].version}"
