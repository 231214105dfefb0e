"""Leaves out extra indexes that do not answer, unless a package might then come from another index than was meant."""

import dataclasses
from collections.abc import Callable, Sequence

from torchmatrix.envs.index.settings import BEST_OF_ALL, Indexes, without_login
from torchmatrix.errors import BuildError


class LiveIndexes:
    def __init__(self, indexes: Indexes, may_skip_any: bool, tell: Callable[[str], None]) -> None:
        self._indexes, self._may_skip_any, self._tell = indexes, may_skip_any, tell
        self._faults: dict[str, str] | None = None  # by address

    def for_packages(self, named: Sequence[str]) -> Indexes:
        """Return the indexes to use for torch, for what it needs, and for packages that the user has named.

        Raises BuildError.
        """
        is_first_look, faults = self._faults is None, self._dead()
        for address, fault in faults.items():
            if risk := "" if self._may_skip_any else self._risk(address, named):
                raise BuildError(
                    f"The index at {without_login(address)} {fault}, and {risk}. If it has nothing that you need, "
                    "remove it from your settings or give --skip-dead-indexes."
                )
        for address, fault in faults.items() if is_first_look else ():
            self._tell(f"The extra index at {without_login(address)} {fault}; going on without it.")
        extra, links = (
            [each for each in kind if each not in faults] for kind in (self._indexes.extra, self._indexes.links)
        )
        return dataclasses.replace(self._indexes, extra=tuple(extra), links=tuple(links))

    def _risk(self, address: str, named: Sequence[str]) -> str:
        if address in self._indexes.extra and self._indexes.strategy != BEST_OF_ALL:
            return "your uv settings put it before the others"
        if address != without_login(address):
            return "it has a login, so it may hold your own builds"
        return f"another index may have a stranger's package named {named[0]}" if named else ""

    def _dead(self) -> dict[str, str]:
        if self._faults is None:
            from torchmatrix.envs.index import pages

            indexes = self._indexes
            asked = () if indexes.offline else (*indexes.addresses()[:-1], *indexes.links)
            faults = {each: pages.silence(each, indexes, flat=each in indexes.links) for each in asked}
            self._faults = {address: fault for address, fault in faults.items() if fault}
        return self._faults
