"""Gives the follower the leader's random numbers."""

from __future__ import annotations

import contextlib
import itertools
import os
import random
import re
import sys
from typing import Any, Callable

from torchmatrix.portable.compared import Draw
from torchmatrix.worker import patches
from torchmatrix.worker.column import device
from torchmatrix.worker.comparing import tensors
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.process.failures import place_of

SEED = 0
# Operators whose output is nothing but random numbers, and so can be taken over without hiding a fault.
_ONLY_DRAWS = re.compile(
    r"(bernoulli|uniform|normal|randn?|randint|randperm|random|exponential|multinomial|poisson|geometric|cauchy"
    r"|log_normal|binomial|_standard_gamma|_sample_dirichlet)(_like|_)?|native_dropout"
)
_NOT_OF_THE_DRAW = ("dtype", "layout", "pin_memory", "memory_format", "out", "input")  # the last is dropout's
_DECOMPOSED = re.compile(r"(feature_|alpha_|feature_alpha_)?dropout_?")  # arrive whole under inference_mode
_BEYOND_ROUNDING = 1e-2  # of a normal draw, whose last bits follow the release's logarithm
_FAR_OFF = 8  # standard errors between two draws' means, which no other stream explains


def seed_everything(first: int = SEED) -> None:
    """Seed the generators, and those that the program makes or seeds from the system's entropy."""
    entropy, forks = random.Random(first), itertools.count(1)
    random.seed(first)

    def seeded(real: Any) -> Any:
        def seed(self: Any, a: Any = None, *more: Any, **options: Any) -> None:
            real(self, entropy.getrandbits(64) if a is None and not _names_files() else a, *more, **options)

        return seed

    def adopt_torch(torch: Any) -> None:
        torch.manual_seed(first)
        patches.replace_on(torch, "seed", lambda _: lambda: torch.manual_seed(first + 1).initial_seed(), needed_by=())

    patches.replace_on(random.Random, "seed", seeded, needed_by=())
    patches.replace("numpy.random:bit_generator.randbits", lambda _: entropy.getrandbits, needed_by=())
    patches.after_import("numpy.random", lambda numpy: numpy.seed(first))
    patches.after_import("torch", adopt_torch)
    os.register_at_fork(
        after_in_parent=lambda: next(forks),
        after_in_child=lambda: entropy.seed(entropy.getrandbits(64) + next(forks)),
    )


def _names_files() -> bool:
    """Return whether `tempfile` is making a generator.

    With a seed, a loader's workers would all choose one name for their sockets, and all but one lose their batches.
    """
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") == "random":
        frame = frame.f_back
    return bool(frame and frame.f_globals.get("__name__") == "tempfile")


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

    def __init__(
        self,
        side: Callable[[], Side | None],
        where: Callable[[], tuple[str, str | None]],
        compare: Callable[[Side, str, Any], None],
    ) -> None:
        """`compare` gets each tensor that a draw depends on."""
        from torch.utils._python_dispatch import TorchDispatchMode

        self._side, self._where, self._compare = side, where, compare
        self._tag = sys.modules["torch"].Tag.nondeterministic_seeded
        self._draws: dict[Any, bool] = {}

        def dispatch(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            draws = self._draws.get(function)
            if draws is None:
                draws = self._draws[function] = self._tag in getattr(function, "tags", ())
            if side := self._side():
                side.beat()  # under this mode a program is far slower than its own pace
            return self._draw(side, function, args, kwargs or {}) if side and draws else function(*args, **kwargs or {})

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
        given = _by_name(function, args, kwargs) if is_pure else {}
        for argument in (each for each in given if tensors.dense(given[each]) is not None):
            # A tensor that is filled, or whose shape is copied, holds nothing that matters.
            if argument != "self" or not name.endswith(("_", "_like")):
                self._compare(side, f"{name.rstrip('_')} {argument}", given[argument])
        before, result = generator.get_state(), function(*args, **kwargs)
        after = generator.get_state()
        if is_pure:
            drawn = result[1] if name == "native_dropout" else result
            settings = {argument: each for argument, each in given.items() if type(each) in (int, float, bool)}
            plain = tensors.dense(drawn) if tensors.is_own_memory(drawn) else None
            if plain is not None and self._take_over(side, key, name, plain, settings, after) and drawn is not result:
                result[0].copy_(args[0] * drawn * (1 / (1 - args[1]) if args[1] < 1 else 0))
        elif not before.equal(after):
            side.found["unmatched"].append(self._described(name))
        return result

    def _take_over(self, side: Side, key: str, name: str, drawn: Any, settings: dict[str, float], after: Any) -> bool:
        """Return whether the follower's numbers were replaced."""
        their_settings, theirs = side.tell(key, settings, drawn)
        _, their_after = side.tell(f"after {key}", True, after)
        if their_settings is not None and theirs is None:  # the file had no room for them
            side.found["unmatched"].append(self._described(name))
        if side.leads or theirs is None or theirs.shape != drawn.shape or not drawn.numel() or drawn.is_complex():
            return False
        shared = their_settings.keys() & settings.keys()
        if (their_settings and settings and not shared) or any(
            their_settings[each] != settings[each] for each in shared
        ):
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
        tensors.write(drawn, theirs)  # which the operator has just written itself
        return True

    def _described(self, operator: str) -> Draw:
        (phase, module), (file, line, _) = self._where(), place_of(sys._getframe()) or ("", 0, "")
        return {"operator": operator, "module": module, "phase": phase, "file": file, "line": line}


def _by_name(function: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Return an operator's arguments with their defaults, under names that its overloads share."""
    declared = function._schema.arguments
    found = {each.name: each.default_value for each in declared if each.has_default_value()}
    found.update({**{each.name: value for each, value in zip(declared, args)}, **kwargs})
    if function.__name__.startswith("randint"):
        found.setdefault("low", 0)
    return {name: each for name, each in found.items() if name not in _NOT_OF_THE_DRAW}
