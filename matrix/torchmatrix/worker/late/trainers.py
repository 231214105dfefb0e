"""Cuts short the loops that are a library's: those of Hugging Face's `Trainer`, and Lightning's."""

from __future__ import annotations

import functools
import itertools
from typing import Any, Iterator

from torchmatrix.portable.names import LIGHTNINGS
from torchmatrix.worker import patches
from torchmatrix.worker.late.shortening import Shortener

_EPOCHS = 2


def install(shortener: Shortener) -> None:
    calls: dict[str, Any] = {
        "transformers.trainer_callback:CallbackHandler.on_step_end": _on_step_end,
        "transformers.trainer:Trainer.evaluation_loop": _evaluation_loop,
        **{f"{each}.trainer.trainer:Trainer.__init__": _lightning_trainer for each in LIGHTNINGS},
        **{f"{each}.callbacks.model_checkpoint:ModelCheckpoint.__init__": _checkpoints for each in LIGHTNINGS},
    }
    for path, call in calls.items():
        patches.replace(path, patches.around(functools.partial(call, shortener)), needed_by=())


def _on_step_end(
    shortener: Shortener, real: Any, handler: Any, settings: Any, state: Any, *more: Any, **named: Any
) -> Any:
    """Go on to the next step at which the Trainer first logs, evaluates or saves, and then to its last."""
    if state.global_step > shortener.fewest:
        periods = (getattr(state, f"{each}_steps", None) or 0 for each in ("logging", "eval", "save"))
        later = [int(each) for each in (*periods, state.max_steps) if each >= state.global_step]
        if skipped := min(later, default=state.global_step) - state.global_step:
            state.global_step += skipped
            shortener.skipped_steps += skipped
            shortener.note_cut("Trainer", 1, skipped)
    return real(handler, settings, state, *more, **named)


def _evaluation_loop(shortener: Shortener, real: Any, trainer: Any, loader: Any, *more: Any, **named: Any) -> Any:
    shortener.note_cut("Trainer's evaluation", shortener.fewest, 0)
    return real(trainer, _FirstBatches(loader, shortener.fewest), *more, **named)


class _FirstBatches:
    def __init__(self, loader: Any, count: int) -> None:
        self._loader, self._count = loader, count

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        yield from itertools.islice(self._loader, self._count)
        if hasattr(self._loader, "end"):  # accelerate's loader leaves its shared state only after its last batch
            self._loader.end()


def _lightning_trainer(shortener: Shortener, real: Any, trainer: Any, *more: Any, **named: Any) -> None:
    """Limit the epochs and batches. Unlike `fast_dev_run`, that leaves checkpoints, loggers and callbacks on."""
    batches = shortener.fewest + 1
    if not named.get("fast_dev_run"):
        for name in (f"limit_{each}_batches" for each in ("train", "val", "test", "predict")):
            given = named.get(name)
            named[name] = given if given == 0 else min(given, batches) if type(given) is int else batches
        epochs = named.get("max_epochs")
        named["max_epochs"] = _EPOCHS if epochs is None or epochs < 0 else min(epochs, _EPOCHS)
        named.update(min_epochs=None, min_steps=None, val_check_interval=None, check_val_every_n_epoch=1)
        named["log_every_n_steps"] = min(named.get("log_every_n_steps", 1) or 0, 1)
        shortener.note_cut("Lightning", batches, 0)
    real(trainer, *more, **named)


def _checkpoints(shortener: Shortener, real: Any, callback: Any, *more: Any, **named: Any) -> None:
    # A metric to monitor may first exist after an epoch's validation.
    for name, most in (("every_n_train_steps", _EPOCHS * (shortener.fewest + 1)), ("every_n_epochs", _EPOCHS)):
        if named.get(name):
            named[name] = min(named[name], most)
    real(callback, *more, **named)
