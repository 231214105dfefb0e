"""Gives a test the same random numbers in every column, where its suite has not seeded them itself."""

from __future__ import annotations

import random
import sys
import zlib
from typing import Any

from torchmatrix.worker import patches
from torchmatrix.worker.callables.fingerprint import digest

_AT_COLLECTION = 0x5EED5EED  # which no suite chooses, so that its own seed can be told from ours


class Seeds:
    """Once a suite seeds a generator it is left alone, and later tests draw what they do under plain pytest."""

    def __init__(self) -> None:
        self._seed = self._torchs = _AT_COLLECTION
        self._ours: dict[str, Any] = {}  # the function that seeds each generator, until the suite calls it
        sys.modules["torch"].manual_seed(self._seed)
        for name in ("random", "numpy.random"):
            patches.after_import(name, self._adopt)

    def before(self, test: str, attempt: int) -> None:
        """The seed follows from the test's name, so a test draws the same alone as among others."""
        self._seed = zlib.crc32(f"{attempt} {test}".encode(errors="replace"))
        for seed in self._ours.values():
            seed(self._seed)
        torch = sys.modules["torch"]
        if torch.initial_seed() == self._torchs:
            self._torchs = self._seed
            # `torch.manual_seed` also queues a call, with a formatted stack, for each device that has not started.
            (torch.manual_seed if torch.cuda.is_available() else torch.default_generator.manual_seed)(self._seed)

    def _adopt(self, module: Any) -> None:
        def seed(real: Any, *arguments: Any, **options: Any) -> Any:
            self._ours.pop(module.__name__, None)
            return real(*arguments, **options)

        module.seed(self._seed)
        self._ours[module.__name__] = module.seed
        patches.replace_on(module, "seed", patches.around(seed), needed_by=())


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
