"""Turns experiment trackers off by their variables, and in their calls, where a program's arguments would win."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any, Callable, NamedTuple

from torchmatrix.worker import patches
from torchmatrix.worker.publishing import record

_LOCAL_STORE = "sqlite:///{scratch}/mlflow.db"


class Tracker(NamedTuple):
    name: str
    module: str
    variables: dict[str, str]
    arguments: dict[str, dict[str, Any]]  # that each function gets, whatever the program gave
    answers: dict[str, Any]  # that each function returns, without being called


TRACKERS = (
    Tracker(
        "wandb",
        "wandb",
        {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"},
        {"init": {"mode": "disabled"}},
        {"login": True},
    ),
    Tracker(
        "MLflow",
        "mlflow",
        {"MLFLOW_TRACKING_URI": _LOCAL_STORE},
        {
            "set_tracking_uri": {"uri": _LOCAL_STORE},
            "set_registry_uri": {"uri": _LOCAL_STORE},
            "tracking.MlflowClient.__init__": {"tracking_uri": _LOCAL_STORE, "registry_uri": _LOCAL_STORE},
        },
        {},
    ),
    Tracker("Neptune", "neptune", {"NEPTUNE_MODE": "offline"}, {"Run.__init__": {"mode": "offline"}}, {}),
    Tracker("Neptune", "neptune_scale", {}, {"Run.__init__": {"mode": "offline"}}, {}),
    Tracker("ClearML", "clearml", {"CLEARML_OFFLINE_MODE": "1"}, {"Task.set_offline": {"offline_mode": True}}, {}),
    Tracker("SwanLab", "swanlab", {"SWANLAB_MODE": "disabled"}, {"init": {"mode": "disabled"}}, {"login": True}),
    Tracker(
        "Comet",
        "comet_ml",
        {"COMET_START_ONLINE": "0"},
        {"start": {"online": False}, "Experiment.__init__": {"disabled": True}},
        {"login": None},
    ),
    Tracker("DVCLive", "dvclive", {"DVC_STUDIO_OFFLINE": "true", "DVC_EXP_AUTO_PUSH": "false"}, {}, {}),
)


def turn_off(scratch: str) -> None:
    def filled(values: dict[str, Any]) -> dict[str, Any]:
        return {name: each.format(scratch=scratch) if isinstance(each, str) else each for name, each in values.items()}

    for tracker in TRACKERS:
        arguments = {function: filled(values) for function, values in tracker.arguments.items()}
        tracker = tracker._replace(variables=filled(tracker.variables), arguments=arguments)
        os.environ.update(tracker.variables)
        patches.after_import(tracker.module, functools.partial(_adopt, tracker))


def _adopt(tracker: Tracker, module: Any) -> None:
    os.environ.update(tracker.variables)  # the program may have set its own by now
    record.note(tracker.name)
    for path, answer in tracker.answers.items():
        _wrap(module, path, lambda real, answer=answer: lambda *_, **__: answer)  # type: ignore[misc]
    for path, forced in tracker.arguments.items():
        _wrap(module, path, functools.partial(_forcing, tracker, forced))


def _wrap(module: Any, path: str, wrapped: Callable[[Any], Any]) -> None:
    def make(real: Any) -> Any:
        replacement = functools.wraps(real)(wrapped(real))
        return staticmethod(replacement) if inspect.ismethod(real) else replacement

    *owners, name = path.split(".")
    owner = functools.reduce(lambda each, inner: getattr(each, inner, None), owners, module)
    patches.replace_on(owner, name, make, needed_by=())


def _forcing(tracker: Tracker, forced: dict[str, Any], real: Any) -> Any:
    def call(*arguments: Any, **options: Any) -> Any:
        os.environ.update(tracker.variables)
        names = list(inspect.signature(real).parameters)[: len(arguments)]
        placed = [forced.get(name, each) for name, each in zip(names, arguments)] + list(arguments[len(names) :])
        return real(*placed, **{**options, **{name: each for name, each in forced.items() if name not in names}})

    return call
