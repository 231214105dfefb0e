"""Which releases each source offers, remembered on disk so that ready environments work offline."""

import contextlib
import hashlib
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from torchmatrix.atomic import write_atomically
from torchmatrix.envs.cache.layout import Cache
from torchmatrix.envs.index import conda
from torchmatrix.envs.index.dead import LiveIndexes
from torchmatrix.envs.index.releases import Release, releases_of
from torchmatrix.envs.index.settings import Indexes, as_address, without_login
from torchmatrix.envs.pythons import in_order
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.model.columns import Recipe, Source

PYTORCH_INDEX = "https://download.pytorch.org/whl"
# Long enough for a bisection's steps to agree on `latest`, short enough to see today's release.
_FRESH_S = 600


@dataclass(frozen=True)
class Channel:
    """One kind of build from one place. `origin` and `variant` are as in a recipe."""

    source: Source
    origin: str = ""
    variant: str = ""

    @classmethod
    def of(cls, recipe: Recipe) -> "Channel":
        return cls(recipe.source, recipe.origin, recipe.variant)

    def __str__(self) -> str:
        if self.source == "conda":
            return f"{self.origin} ({self.variant} builds)"
        return self.origin or "your package index"


class Catalog:
    def __init__(
        self, cache: Cache, indexes: Indexes, live: LiveIndexes, torch_index: str | None, tell: Callable[[str], None]
    ) -> None:
        self._cache = cache
        self._indexes, self._live = indexes, live
        self._torch_index = as_address(torch_index or PYTORCH_INDEX).rstrip("/")
        self._tell = tell
        self._asked: dict[Channel, list[Release]] = {}

    def pytorch_channel(self, backend: str, *, nightly: bool = False) -> Channel:
        root = without_login(self._torch_index)
        if nightly:
            return Channel("nightly", f"{root}/nightly/{backend}")
        return Channel("pytorch", f"{root}/{backend}")

    def address(self, channel: Channel) -> str | None:
        """Return a channel of PyTorch's index with its login put back; None for any other."""
        if channel.source not in ("pytorch", "nightly"):
            return None
        root = without_login(self._torch_index)
        known = channel.origin.startswith(f"{root}/")
        return self._torch_index + channel.origin.removeprefix(root) if known else channel.origin

    def remembered(self, channel: Channel) -> list[Release]:
        """Return what was seen last, however long ago. It never touches the network."""
        try:
            return msgspec.json.decode(self._file(channel).read_bytes(), type=list[Release])
        except (OSError, msgspec.DecodeError):
            return []

    def current(self, channel: Channel, *, recheck: bool = False) -> list[Release]:
        """Return what is offered now, or else what we know. `recheck` distrusts even a recent answer."""
        if channel in self._asked:
            return self._asked[channel]
        if not recheck and self._is_fresh(channel) and (releases := self.remembered(channel)):
            return releases
        try:
            self._asked[channel] = self._fetch(channel)
        except TorchmatrixError as error:
            self._asked[channel] = self._fall_back(channel, error)
        return self._asked[channel]

    def built(self, channel: Channel) -> list[Release]:
        """Return the releases in ready environments, which outlive their place on an index."""
        pythons: dict[str, list[str]] = {}
        for _, ready in self._cache.ready_entries():
            if Channel.of(ready.recipe) == channel:
                pythons.setdefault(ready.recipe.torch, []).append(ready.recipe.python)
        return [Release(version=version, pythons=in_order(found)) for version, found in pythons.items()]

    def _fall_back(self, channel: Channel, error: TorchmatrixError) -> list[Release]:
        known = self.remembered(channel) or self.built(channel)
        if not known:
            if isinstance(error, InputError):
                raise error
            raise TorchmatrixError(f"{error} Check the network and your index settings; `torchmatrix doctor` helps.")
        self._tell(f"{error} Going by the releases seen earlier.")
        return known

    def _fetch(self, channel: Channel) -> list[Release]:
        if self._indexes.offline:
            raise TorchmatrixError(f"Offline, so {channel} was not asked for its releases.")
        releases = conda.search(self._cache.conda, channel.variant) if channel.variant else self._read_pages(channel)
        with contextlib.suppress(OSError):  # a full disk gets its own message when something is to be installed
            self._cache.listings.mkdir(parents=True, exist_ok=True)
            write_atomically(self._file(channel), msgspec.json.encode(releases))
        return releases

    def _read_pages(self, channel: Channel) -> list[Release]:
        from torchmatrix.envs.index import pages

        if address := self.address(channel):
            return releases_of(pages.wheels_on_index(address, self._indexes, is_pytorchs=True))
        indexes = self._live.for_packages(())
        offers = filter(None, (pages.wheels_on_index(index, indexes) for index in indexes.addresses()))
        wheels = next(offers, []) if indexes.stops_at_first else [wheel for offer in offers for wheel in offer]
        return releases_of(
            [*wheels, *(wheel for link in indexes.links for wheel in pages.wheels_at_link(link, indexes))]
        )

    def _is_fresh(self, channel: Channel) -> bool:
        try:
            return 0 <= time.time() - self._file(channel).stat().st_mtime < _FRESH_S
        except OSError:
            return False

    def _file(self, channel: Channel) -> Path:
        indexes = self._indexes
        places = [indexes.default or "", *indexes.extra, *indexes.links, str(indexes.no_index)]
        places += ["first"] if indexes.extra and indexes.stops_at_first else []
        identity = (channel, platform.machine(), [] if channel.origin else [*map(without_login, places)])
        return self._cache.listings / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}.json"
