"""Records the calls that a case makes of torch's public API, with what each costs, its backward pass included.

Public calls, unlike the operators below them, mean the same in every release.
"""

from __future__ import annotations

from typing import Any

from torchmatrix.portable.messages import ProfileRow, RecordedCall
from torchmatrix.worker.column.describing import read_setting
from torchmatrix.worker.explaining.modules import Named
from torchmatrix.worker.explaining.places import LATER, OPTIMIZER, Place, Places
from torchmatrix.worker.explaining.spelling import Spelling, outline, public_names, without_defaults
from torchmatrix.worker.process import dynamo

_MOST_CALLS = 2000
# Under `torch.`: what a program may set for itself, and a call's speed depends on.
SETTINGS = (
    *("backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32", "backends.cudnn.benchmark"),
    *("backends.cudnn.enabled", "backends.cudnn.deterministic", "backends.mkldnn.enabled", "get_num_threads"),
)


class Calls(Places):
    def __init__(self, script: str) -> None:
        super().__init__(script)
        self._recorded: dict[str, RecordedCall] = {}
        self._modules: dict[str, Named | str] = {}
        self._has_backward = False
        self._defaults = settings()
        call = self._call

        @dynamo.never_compiled
        def on_call(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if dynamo.is_tracing():
                return function(*args, **(kwargs or {}))
            return dynamo.untraced(call, function, args, kwargs or {})

        self._mode = type("Recording", (self._torch.overrides.TorchFunctionMode,), {"__torch_function__": on_call})()

    def __enter__(self) -> Calls:
        public_names()
        self._mode.__enter__()
        super().__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self._mode.__exit__(None, None, None)

    def tables(self, calls: int) -> dict[str, dict[str, ProfileRow]]:
        return {}

    def recorded(self, calls: int) -> dict[str, RecordedCall]:
        """Return the calls, by what tells them apart."""
        names: dict[Any, str] = self.module_names()
        return {
            key: {
                **self._recorded[key],
                "seconds": self.seconds[2][key] / calls,
                "count": self._recorded[key]["count"] / calls,
                "module": names.get(self._modules[key], ""),
                "backward": self._recorded[key]["backward"] if self._has_backward else "",
            }
            for key in self._recorded
        }

    def _call(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        name, outer = public_names().get(id(function), ""), self.stack[-1]
        if name == "torch.Tensor.backward":
            self._has_backward = True
            return self._backward(*arguments, **options)
        if not name or outer.module == OPTIMIZER or len(self._recorded) >= _MOST_CALLS:
            return function(*arguments, **options)
        self.charge()
        given = without_defaults(function, options) if options else {}
        key, spelling = "", None
        try:
            key = f"{name}({outline(arguments)}, {[(word, outline(value)) for word, value in given.items()]})"
            spelling = None if key in self._recorded else Spelling(name, arguments, given)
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
            self._recorded[key], self._modules[key] = self._record(name, spelling, result), outer.module
        if key:
            self._recorded[key]["count"] += 1
        self.restart()
        return result

    def _settle(self, place: Place) -> None:
        self._modules.update({key: place.module for key, module in self._modules.items() if module == LATER})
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

    def _record(self, name: str, spelling: Spelling, result: Any) -> RecordedCall:
        torch = self._torch
        outputs = {"y": result} if not isinstance(result, tuple) else {f"y[{at}]": e for at, e in enumerate(result)}
        output = next((word for word, each in outputs.items() if getattr(each, "grad_fn", None) is not None), "")
        leaves = ", ".join(spelling.leaves)
        backward = f"torch.autograd.grad({output}, [{leaves}], torch.ones_like({output}), allow_unused=True)"
        contexts = [] if torch.is_grad_enabled() or not spelling.leaves else ["torch.no_grad()"]
        for kind, enabled, dtype in (("cuda", "", "gpu"), ("cpu", "cpu_", "cpu")):
            if read_setting(f"is_autocast_{enabled}enabled"):
                contexts.append(f'torch.autocast("{kind}", {read_setting(f"get_autocast_{dtype}_dtype")})')
        return {
            "operator": name,
            "inputs": ", ".join(spelling.inputs),
            "set_up": spelling.lines,
            "call": spelling.text,
            "contexts": contexts,
            "backward": backward if output and spelling.leaves else "",
            "settings": {path: (value, self._defaults[path]) for path, value in settings().items()},
            "seconds": 0.0,
            "count": 0.0,
            "module": "",
        }


def settings() -> dict[str, Any]:
    return {path: read_setting(path) for path in SETTINGS}
