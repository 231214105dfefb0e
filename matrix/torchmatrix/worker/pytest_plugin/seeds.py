"""Gives a test the same random numbers in every column, where its suite has not seeded them itself."""

from __future__ import annotations

import contextlib
import random
import sys
import zlib
from typing import Any, Iterator

from torchmatrix.worker import patches
from torchmatrix.worker.callables.fingerprint import digest

_AT_COLLECTION = 0x5EED5EED  # which no suite chooses, so that its own seed can be told from ours


class Seeds:
    """A generator that is seeded for many tests is left alone, so that they draw what they do under plain pytest."""

    def __init__(self) -> None:
        self._seed, self._is_for_many = _AT_COLLECTION, True
        self._ours: dict[str, Any] = {"torch": _seed_torch}  # the function that seeds each generator
        _seed_torch(self._seed)
        for name in ("random", "numpy.random"):
            patches.after_import(name, self._adopt)

    def before(self, test: str, attempt: int) -> None:
        """The seed follows from the test's name, so a test draws the same alone as among others."""
        self._note_torchs()
        self._seed, self._is_for_many = zlib.crc32(f"{attempt} {test}".encode(errors="replace")), False
        for seed in self._ours.values():
            seed(self._seed)

    @contextlib.contextmanager
    def for_many(self) -> Iterator[None]:
        """Enclose the set-up of a fixture that outlasts one test."""
        before, self._is_for_many = self._is_for_many, True
        yield
        self._note_torchs()
        self._is_for_many = before

    def _note_torchs(self) -> None:
        if self._is_for_many and sys.modules["torch"].initial_seed() != self._seed:
            self._ours.pop("torch", None)

    def _adopt(self, module: Any) -> None:
        def seed(real: Any, *arguments: Any, **options: Any) -> Any:
            if self._is_for_many:
                self._ours.pop(module.__name__, None)
            return real(*arguments, **options)

        module.seed(self._seed)
        self._ours[module.__name__] = module.seed
        patches.replace_on(module, "seed", patches.around(seed), needed_by=())


def _seed_torch(seed: int) -> None:
    sys.modules["torch"].manual_seed(seed)


def states() -> tuple[Any, ...]:
    """Return what changes when a number is drawn."""
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy.random")
    on_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    of_numpy = numpy.get_state()[1:3] if numpy else None
    return (
        [*map(digest, [torch.get_rng_state(), *on_gpu])],
        random.getstate(),
        of_numpy and (of_numpy[0].tobytes(), of_numpy[1]),
    )
