"""Gives the follower the leader's random numbers."""

from __future__ import annotations

import contextlib
import os
import random
import re
import sys
from typing import Any, Callable

from torchmatrix.portable.compared import Draw
from torchmatrix.worker.column import device
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.sketch import is_plain
from torchmatrix.worker.process.failures import place_of
from torchmatrix.worker.process.importing import after_import

SEED = 0
# Operators whose output is nothing but random numbers, and so can be taken over without hiding a fault.
_ONLY_DRAWS = re.compile(
    r"(bernoulli|uniform|normal|randn?|randint|randperm|random|exponential|multinomial|poisson|geometric|cauchy"
    r"|log_normal|binomial|_standard_gamma|_sample_dirichlet)(_like|_)?|native_dropout"
)
_DECOMPOSED = re.compile(r"(feature_|alpha_|feature_alpha_)?dropout_?")  # arrive whole under inference_mode
_BEYOND_ROUNDING = 1e-2  # of a normal draw, whose last bits follow the release's logarithm
_FAR_OFF = 8  # standard errors between two draws' means, which no other stream explains


def seed_everything() -> None:
    """Seed the generators, and those that the program makes or seeds from the system's entropy."""
    entropy = random.Random(SEED)
    random.seed(SEED)
    real = random.Random.seed

    def seed(self: Any, a: Any = None, *more: Any, **options: Any) -> None:
        real(self, entropy.getrandbits(64) if a is None else a, *more, **options)

    def adopt_numpy(numpy: Any) -> None:
        numpy.seed(SEED)
        numpy.bit_generator.randbits = entropy.getrandbits

    def adopt_torch(torch: Any) -> None:
        torch.manual_seed(SEED)
        torch.seed = lambda: torch.manual_seed(SEED + 1).initial_seed()

    random.Random.seed = seed  # type: ignore[method-assign]
    after_import("numpy.random", adopt_numpy)
    after_import("torch", adopt_torch)


def generators() -> list[Any]:
    torch: Any = sys.modules.get("torch")
    if not hasattr(torch, "default_generator"):
        return []
    on_gpu = [torch.cuda.default_generators[torch.cuda.current_device()]] if device.cuda_started() else []
    return [torch.default_generator, *on_gpu]


def states() -> list[bytes]:
    return [bytes(each.get_state().tolist()) for each in generators()]


def share_state(side: Side, name: str, generator: Any) -> None:
    _, theirs = side.tell(name, True, generator.get_state())
    if not side.leads and theirs is not None:
        with contextlib.suppress(RuntimeError):  # a GPU's state had another form before 2.0
            generator.set_state(theirs.clone())


class Draws:
    """Sees every operator, under a dispatch mode. That is used only once the columns' streams are in doubt."""

    def __init__(self, side: Callable[[], Side | None], where: Callable[[], tuple[str, str | None]]) -> None:
        from torch.utils._python_dispatch import TorchDispatchMode

        self._side, self._where, self._pid = side, where, os.getpid()
        self._tag = sys.modules["torch"].Tag.nondeterministic_seeded
        self._draws: dict[Any, bool] = {}

        def dispatch(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            draws = self._draws.get(function)
            if draws is None:
                draws = self._draws[function] = self._tag in getattr(function, "tags", ())
            side = self._side() if draws and os.getpid() == self._pid else None
            return self._draw(side, function, args, kwargs or {}) if side else function(*args, **(kwargs or {}))

        self.mode = type("SharingDraws", (TorchDispatchMode,), {"__torch_dispatch__": dispatch})()

    def _draw(self, side: Side, function: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__.partition(".")[0]
        if _DECOMPOSED.fullmatch(name) and hasattr(function, "decompose"):
            with self.mode:
                return function.decompose(*args, **kwargs)
        held = next((each for each in args if hasattr(each, "device")), None)
        on_gpu = "cuda" in str(kwargs.get("device") or getattr(held, "device", ""))
        if on_gpu:
            sys.modules["torch"].cuda.init()
        generator = kwargs.get("generator") or generators()[-1 if on_gpu else 0]
        is_pure = bool(_ONLY_DRAWS.fullmatch(name))
        size = list(held.shape) if held is not None else next((each for each in args if isinstance(each, list)), [])
        key = side.numbered(f"draw {size}" if is_pure else "fused draw")
        share_state(side, f"before {key}", generator)
        before, result = generator.get_state(), function(*args, **kwargs)
        after = generator.get_state()
        if is_pure:
            drawn = result[1] if name == "native_dropout" else result
            settings = [each for each in args if type(each) is float]
            if is_plain(drawn) and self._take_over(side, key, name, drawn, settings, after) and drawn is not result:
                result[0].copy_(args[0] * drawn * (1 / (1 - args[1]) if args[1] < 1 else 0))
        elif not before.equal(after):
            side.found["unmatched"].append(self._described(name))
        return result

    def _take_over(self, side: Side, key: str, name: str, drawn: Any, settings: list[float], after: Any) -> bool:
        """Return whether the follower's numbers were replaced."""
        their_settings, theirs = side.tell(key, settings, drawn)
        _, their_after = side.tell(f"after {key}", True, after)
        if side.leads or theirs is None or theirs.shape != drawn.shape or not drawn.numel() or drawn.is_complex():
            return False
        if any(a != b for a, b in zip(their_settings, settings)):
            return False  # it was asked for other numbers
        own, wide = drawn.cpu().double(), theirs.double()
        differs = (
            float((own - wide).abs().max()) > _BEYOND_ROUNDING * float(wide.abs().mean()) * drawn.is_floating_point()
        )
        spread = float(own.std() + wide.std()) if own.numel() > 100 else float("inf")
        if abs(float(own.mean() - wide.mean())) > _FAR_OFF * spread / own.numel() ** 0.5:
            return False
        if differs or (after.shape == their_after.shape and not after.equal(their_after)):
            side.found["random"] += [] if side.found["random"] else [self._described(name)]
        drawn.copy_(theirs)
        return True

    def _described(self, operator: str) -> Draw:
        (phase, module), (file, line, _) = self._where(), place_of(sys._getframe()) or ("", 0, "")
        return {"operator": operator, "module": module, "phase": phase, "file": file, "line": line}
