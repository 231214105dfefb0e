"""Records the calls that a case makes of torch's public API, with what each costs, its backward pass included.

Public calls, unlike the operators below them, mean the same in every release.
"""

from __future__ import annotations

import re
import sys
from collections import Counter
from statistics import fmean
from typing import Any, Callable

from torchmatrix.portable.messages import Profile, RecordedCall, Tables, Task
from torchmatrix.worker import patches
from torchmatrix.worker.column.describing import read_setting
from torchmatrix.worker.explaining.modules import Named
from torchmatrix.worker.explaining.places import LATER, OPTIMIZER, Place, Places
from torchmatrix.worker.explaining.rows import add_row
from torchmatrix.worker.explaining.spelling import Spelling, outline, public_names, without_defaults
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.failures import place_of

_MOST_SHAPES = 200  # of one function, so that a data set's indexing leaves room for the model's calls
# Under `torch.`: what a program may set for itself, and a call's speed depends on.
SETTINGS = (
    *("backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32", "backends.cudnn.benchmark"),
    *("backends.cudnn.enabled", "backends.cudnn.deterministic", "backends.mkldnn.enabled", "get_num_threads"),
)


class Calls(Places):
    def __init__(self, options: Any, task: Task) -> None:
        super().__init__(options, task)
        self._counts: Counter[str] = Counter()
        self._shapes: Counter[str] = Counter()  # how many calls of each function are recorded
        self._unsettled: list[str] = []
        self._recorded: dict[str, RecordedCall] = {}
        self._modules: dict[str, Named | str] = {}
        self._has_backward = False
        self._defaults = settings()
        self._mode = function_mode(self._call)

    def start(self) -> None:
        if not self._is_tracing:
            public_names()
            self._mode.__enter__()
            keep_fast_paths()
        self._counts.clear()
        super().start()

    def cut(self, calls: int) -> Any:
        return super().cut(calls)[2], {key: count / calls for key, count in self._counts.items()}

    def finish(self, turns: list[Any]) -> Profile:
        """Return each turn's times, and the calls, by what tells them apart."""
        names = self.module_names(self._modules.values())
        tables: list[Tables] = [{"calls": {}} for _ in turns]
        for table, (seconds, counts) in zip(tables, turns):
            for key in counts.keys() & self._recorded.keys():
                add_row(table["calls"], key, seconds.get(key, 0.0), counts[key])
        calls: dict[str, RecordedCall] = {
            key: {
                **call,
                "seconds": fmean(seconds.get(key, 0.0) for seconds, _ in turns),
                "count": fmean(counts.get(key, 0.0) for _, counts in turns),
                "module": names.get(self._modules[key], ""),
                "backward": call["backward"] if self._has_backward else "",
            }
            for key, call in self._recorded.items()
        }
        return {"turns": tables, "recorded": calls}

    def _call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        name, outer = public_names().get(id(function), ""), self.stack[-1]
        if name == "torch.Tensor.backward":
            self._has_backward = True
            return self._backward(*arguments, **options)
        if not name or outer.module == OPTIMIZER:
            return function(*arguments, **options)
        self.charge()
        given = without_defaults(function, options) if options else {}
        key, spelling = "", None
        try:
            key = f"{name}({outline(arguments)}, {[(word, outline(value)) for word, value in given.items()]})"
            key = re.sub(r"(?<=, )-?\d+(?=\], \[\]\)$)", "int", key) if name.endswith("item__") else key
            is_new = key not in self._recorded
            key = "" if is_new and self._shapes[name] >= _MOST_SHAPES else key
            spelling = Spelling(name, arguments, given) if is_new and key else None
        except Exception:  # whatever cannot be described is still called
            key = ""
        self.stack.append(outer._replace(call=key))
        self.restart()
        try:
            result = function(*arguments, **options)
            self.charge()
            self.claim([result])
        finally:
            self.stack.pop()
        if spelling:
            self._recorded[key], self._modules[key] = recorded(name, spelling, result, self._defaults), outer.module
            self._shapes[name] += 1
            self._unsettled += [key] if outer.module == LATER else []
        if key:
            self._counts[key] += 1
        self.restart()
        return result

    def _settle(self, place: Place) -> None:
        while self._unsettled:
            self._modules[self._unsettled.pop()] = place.module
        super()._settle(place)

    def _backward(
        self,
        tensor: Any,
        gradient: Any = None,
        retain_graph: Any = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Run a backward pass with the recording on, which it is not inside a recorded call."""
        with self._mode:
            self._torch.autograd.backward(tensor, gradient, retain_graph, create_graph, inputs=inputs)


def function_mode(call: Callable[[Any, Any, Any], Any]) -> Any:
    """Return a mode that hands each of torch's functions to `call` with its arguments, unless Dynamo is tracing."""

    @dynamo.never_compiled
    def on_call(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if dynamo.is_tracing():
            return function(*args, **(kwargs or {}))
        return dynamo.untraced(call, function, args, kwargs or {})

    return type("Watching", (sys.modules["torch"].overrides.TorchFunctionMode,), {"__torch_function__": on_call})()


def keep_fast_paths() -> None:
    """Hide the recording from torch's layers, which leave their fast paths under any mode."""
    torch = sys.modules["torch"]
    plain = (torch.Tensor, torch.nn.Parameter)

    def without_modes(real: Any) -> Any:
        return lambda values: (
            real(values) and any(type(each) not in plain and hasattr(each, "__torch_function__") for each in values)
        )

    patches.replace("torch:overrides.has_torch_function", without_modes, needed_by=())


def recorded(name: str, spelling: Spelling, result: Any, defaults: dict[str, Any]) -> RecordedCall:
    torch = sys.modules["torch"]
    outputs = {"y": result} if not isinstance(result, tuple) else {f"y[{at}]": e for at, e in enumerate(result)}
    output = next((word for word, each in outputs.items() if getattr(each, "grad_fn", None) is not None), "")
    leaves = ", ".join(spelling.leaves)
    backward = f"torch.autograd.grad({output}, [{leaves}], torch.ones_like({output}), allow_unused=True)"
    contexts = [] if torch.is_grad_enabled() or not spelling.leaves else ["torch.no_grad()"]
    for kind, enabled, dtype in (("cuda", "", "gpu"), ("cpu", "cpu_", "cpu")):
        if read_setting(f"is_autocast_{enabled}enabled"):
            contexts.append(f'torch.autocast("{kind}", {read_setting(f"get_autocast_{dtype}_dtype")})')
    file, line, _ = place_of(sys._getframe()) or ("", 0, "")
    return {
        "operator": name,
        "inputs": ", ".join(spelling.inputs),
        "set_up": spelling.lines,
        "call": spelling.text,
        "contexts": contexts,
        "backward": backward if output and spelling.leaves else "",
        "settings": {path: (value, defaults[path]) for path, value in settings().items()},
        "seconds": 0.0,
        "count": 0.0,
        "module": "",
        "file": file,
        "line": line,
    }


def settings() -> dict[str, Any]:
    return {path: read_setting(path) for path in SETTINGS}
