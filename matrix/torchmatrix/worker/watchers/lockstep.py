"""Takes part in comparing two processes of a program step by step. `worker/comparing` says how."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import threading
from typing import Any, Callable, Generator, Iterator

from torchmatrix.portable.compared import StepCompared
from torchmatrix.worker.column import device
from torchmatrix.worker.column.describing import read_setting
from torchmatrix.worker.comparing import draws
from torchmatrix.worker.comparing.calls import Calls
from torchmatrix.worker.comparing.modules import Modules
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.state import State
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.failures import place_of
from torchmatrix.worker.process.importing import after_import
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_NOTHING = contextlib.nullcontext()
_Steps = Generator[None, Any, None]
_COARSE = ("backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32")
_LEAVES_ROOM = 0.2  # of the card: a process that reserves more gives it back while the other runs


class Watcher(BaseWatcher):
    """Its options are `folder`, `leads`, `shares_draws`, and the `rounding` by which a follower disturbs itself.

    With a `suspect`, the calls in that step and module are compared too.
    """

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._side: Side | None = None
        self._owner = os.getpid(), threading.get_ident()
        self._states: list[bytes] = []
        self._state = State()
        self._modules: Modules
        self._draws: draws.Draws | None = None
        self._phase, self._depth = "start", 0  # the depth is inside compiled code
        self._calls: Calls | None = None
        self._step, self._is_own = 0, False  # the second is true while our own code calls torch
        draws.seed_everything()
        after_import("torch", self._adopt)

    def resumed(self, order: Any) -> None:
        if order:
            side = self._side = Side(self.options["folder"], self.options["leads"], self.options.get("rounding"))
            for number, generator in enumerate(draws.generators()):
                draws.share_state(side, f"generator {number}", generator)
            self._states, self._step = draws.states(), self._step + 1

    def pausing(self) -> StepCompared | None:
        side, self._side = self._side, None
        if side is None:
            return None
        found = side.close()
        if self._calls:
            found["calls"] = self._calls.close()
        found["drew"], found["coarse"] = draws.states() != self._states, sum(bool(read_setting(p)) for p in _COARSE)
        found["has_helpers"] = bool(getattr(sys.modules.get("multiprocessing"), "active_children", list)())
        cuda: Any = sys.modules["torch"].cuda if device.cuda_started() else None
        if hasattr(cuda, "mem_get_info") and cuda.memory_reserved() > _LEAVES_ROOM * cuda.mem_get_info()[1]:
            cuda.empty_cache()
        return found

    read = pausing

    def _current(self) -> Side | None:
        return self._side if os.getpid() == self._owner[0] and not device.is_capturing() else None

    def _in_charge(self) -> Side | None:
        """Return the side, if this is the program's main thread in plain eager code."""
        is_eager = not self._depth and not self._is_tracing_script()
        return self._current() if threading.get_ident() == self._owner[1] and is_eager else None

    def _adopt(self, torch: Any) -> None:
        if not hasattr(torch, "autograd"):  # a stand-in for torch, whose prints are all that can be compared
            return
        self._is_tracing_script = torch._C._get_tracing_state
        modules = self._modules = Modules(self._current, self._state)
        torch.nn.Module.__call__ = self._hooked(torch.nn.Module.__call__, self._call_module)
        torch.autograd.backward = self._hooked(torch.autograd.backward, self._backward)
        self._hook_optimizers(torch.optim.Optimizer)
        if hasattr(torch, "compile"):
            torch.compile = self._compiling(torch.compile)
        if self.options.get("shares_draws"):
            self._draws = draws.Draws(self._current, lambda: (self._phase, modules.innermost))
            self._draws.mode.__enter__()
        if self.options.get("suspect", {}).get("phase") in ("forward", "backward"):
            self._calls = Calls(self._in_suspect, lambda: modules.innermost)
            self._calls.mode.__enter__()

    def _hooked(self, real: Any, watch: Callable[..., Any]) -> Any:
        """Return a function that runs the steps of `watch` before and after the real one, unseen by Dynamo."""

        @functools.wraps(real)
        @dynamo.never_compiled
        def hooked(*arguments: Any, **options: Any) -> Any:
            if dynamo.is_tracing() or self._depth:
                return real(*arguments, **options)
            steps = watch(arguments, options)
            dynamo.untraced(self._own, next, steps, None)
            try:
                result = real(*arguments, **options)
            except BaseException:
                dynamo.untraced(steps.close)
                raise
            with contextlib.suppress(StopIteration):
                dynamo.untraced(self._own, steps.send, result)
            return result

        return hooked

    def _own(self, function: Callable[..., Any], *arguments: Any) -> None:
        before, self._is_own = self._is_own, True
        try:
            function(*arguments)
        finally:
            self._is_own = before

    def _suspect(self) -> dict[str, Any]:
        suspect = self.options.get("suspect") or {}
        return suspect if suspect.get("step") == self._step else {}

    def _in_suspect(self) -> Side | None:
        suspect, stack = self._suspect(), self._modules.stack
        is_inside = suspect and (suspect["module"] in stack or (suspect["module"] is None and not stack))
        return self._in_charge() if is_inside and self._phase in ("input", "forward") and not self._is_own else None

    def _note_entry(self, side: Side, called: str) -> None:
        file, line, _ = place_of(sys._getframe()) or ("", 0, "")
        side.found.setdefault("entered", (file, line, called))

    def _call_module(self, arguments: Any, options: Any) -> _Steps:
        side, module, modules = self._in_charge(), arguments[0], self._modules
        call = modules.entered(side, module, arguments[1:], options) if side else None
        if side is None or call is None:
            return
        is_compiled = type(module).__name__ == "OptimizedModule"
        before, self._phase = self._phase, "backward" if self._phase == "backward" else "forward"
        modules.stack.append(call.module)
        if self._suspect().get("module") == call.module and self._suspect()["phase"] != "update":
            self._note_entry(side, type(module).__name__)
        try:
            with self._compiled(side) if is_compiled or vars(module).get("_compiled_call_impl") else _NOTHING:
                result = yield
        finally:
            modules.stack.pop()
            self._phase = "input" if before == "start" else before
        if self._side is side:
            modules.left(side, call, result)

    def _backward(self, arguments: Any, options: Any) -> _Steps:
        if side := self._in_charge():
            self._modules.before_backward(side, arguments[:1])
            before, self._phase = self._phase, "backward"
            try:
                with self._without_mode() if dynamo.is_used() else _NOTHING:
                    yield
            finally:
                self._phase = before

    def _update(self, arguments: Any, options: Any) -> _Steps:
        if (side := self._in_charge()) and self._phase != "update":
            parameters = self._state.before_update(side, arguments[0])
            self._phase = "update"
            if self._suspect().get("phase") == "update":
                self._note_entry(side, f"{type(arguments[0]).__name__}.step")
            try:
                yield
            finally:
                self._phase = "input"
            if self._side is side:
                self._state.after_update(side, arguments[0], parameters)

    def _call_compiled(self, arguments: Any, options: Any) -> _Steps:
        if side := self._in_charge():
            call = self._modules.entered_function(side, arguments, options)
            with self._compiled(side):
                result = yield
            if self._side is side:
                self._modules.left(side, call, result)

    @contextlib.contextmanager
    def _compiled(self, side: Side) -> Iterator[None]:
        """Leave compiled code as it is. It starts from the leader's generators, but its draws cannot be taken over."""
        for generator in draws.generators():
            draws.share_state(side, side.numbered("compiled"), generator)
        before, self._depth = draws.states(), self._depth + 1
        try:
            with self._without_mode():
                yield
        finally:
            self._depth -= 1
        if draws.states() != before:
            module = self._modules.innermost
            side.found["unmatched"].append(
                {"operator": "compiled code", "module": module, "phase": "forward", "file": "", "line": 0}
            )

    def _without_mode(self) -> Any:
        return (
            sys.modules["torch"].utils._python_dispatch._disable_current_modes()
            if self._draws and dynamo.is_used()
            else _NOTHING
        )

    def _hook_optimizers(self, base: Any) -> None:
        real_init, hooked_classes = base.__init__, set()

        @functools.wraps(real_init)
        def init(optimizer: Any, *arguments: Any, **options: Any) -> None:
            real_init(optimizer, *arguments, **options)
            if type(optimizer) not in hooked_classes:
                hooked_classes.add(type(optimizer))
                type(optimizer).step = self._hooked(type(optimizer).step, self._update)

        base.__init__ = init

    def _compiling(self, real: Any) -> Any:
        @functools.wraps(real)
        def compile(model: Any = None, **options: Any) -> Any:
            if model is None:
                return lambda function: compile(function, **options)
            compiled = real(model, **options)
            return self._hooked(compiled, self._call_compiled) if inspect.isfunction(compiled) else compiled

        return compile
