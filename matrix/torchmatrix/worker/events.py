"""The stream of events: what a program does, told to the watchers that subscribe to it.

A subscriber is a generator function. It gets the `Call`, and the real function runs at its one `yield`:

    def on_module(call):
        module = call.arguments[0]
        call.arguments, call.options = ...  # before: these may be replaced
        try:
            yield
        finally:
            ...  # also runs if the function raises, and then `call.error` is set
        call.result = ...  # after it has returned: this may be replaced

    events.MODULE_CALL.subscribe(on_module, needed_by=["result"])  # before or after torch is imported

- A subscriber that returns before its `yield` hears no more of that call.
- Subscribers nest: the latest is told first before a call, and last after it.
- They run unseen by Dynamo, and are not called while it traces. What they call themselves gives no events.
- They are called in the thread that made the call, also in a forked copy of the process: see `Call`.
- Nothing is patched until a source has a subscriber. If a patch is missing, so are the answers in `needed_by`.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
import threading
from typing import Any, Callable, Collection, Generator

from torchmatrix.worker import patches
from torchmatrix.worker.process import dynamo

Listening = Generator[None, None, None]
Subscriber = Callable[["Call"], Listening]


class Call:
    """One call. A method's `arguments` begin with its object. `function` is as it was before torch.compile."""

    __slots__ = ("arguments", "error", "function", "options", "process", "result", "thread")

    def __init__(self, function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self.function, self.arguments, self.options = function, arguments, options
        self.process, self.thread = os.getpid(), threading.get_ident()
        self.result: Any = None
        self.error: BaseException | None = None


class _ThreadState(threading.local):
    in_subscriber = False


_state = _ThreadState()


def is_in_subscriber() -> bool:
    return _state.in_subscriber


class Source:
    """The calls of the functions that `paths` name, as `patches.replace` takes them, and of those given to `wrap`."""

    def __init__(self, *paths: str, optional: bool = False) -> None:
        self._paths, self._optional, self._is_patched = paths, optional, False
        self._subscribers: list[Subscriber] = []
        self._needed_by: set[str] = set()  # the registry keeps this very set, and so sees later subscribers

    def subscribe(self, subscriber: Subscriber, *, needed_by: Collection[str]) -> None:
        self._subscribers.insert(0, subscriber)
        self._needed_by.update(needed_by)
        if not self._is_patched:
            self._is_patched = True
            dynamo.watch()
            self._patch()

    def unsubscribe(self, subscriber: Subscriber) -> None:
        """The last to leave removes the patches, or the next case in this process would find torch changed."""
        self._subscribers[:] = [each for each in self._subscribers if each != subscriber]
        if not self._subscribers and self._paths and patches.undo(self.wrap):
            self._is_patched = False

    def wrap(self, real: Any, function: Any = None) -> Any:
        """Return a function that tells the subscribers of each call of the real one."""
        subscribers, function = self._subscribers, real if function is None else function

        @functools.wraps(real)
        @dynamo.never_compiled
        def announced(*arguments: Any, **options: Any) -> Any:
            if dynamo.is_tracing() or _state.in_subscriber:
                return real(*arguments, **options)
            call, listening = dynamo.untraced(_before, subscribers, function, arguments, options)
            try:
                call.result = real(*call.arguments, **call.options)
            except BaseException as error:
                dynamo.untraced(_after, call, listening, error)
                raise
            if listening:
                dynamo.untraced(_after, call, listening, None)
            return call.result

        return announced

    def _patch(self) -> None:
        for path in self._paths:
            patches.replace(path, self.wrap, needed_by=self._needed_by, optional=self._optional)


def _before(subscribers: list[Subscriber], function: Any, arguments: Any, options: Any) -> tuple[Call, list[Listening]]:
    call, listening = Call(function, arguments, options), []
    _state.in_subscriber = True
    try:
        for subscriber in subscribers:
            if next(steps := subscriber(call), True) is None:
                listening.append(steps)
    finally:
        _state.in_subscriber = False
    return call, listening


def _after(call: Call, listening: list[Listening], error: BaseException | None) -> None:
    _state.in_subscriber, call.error = True, error
    try:
        for steps in reversed(listening):
            if error is None:
                next(steps, None)
            steps.close()
    finally:
        # The error's traceback holds the call, and the cycle would keep the program's tensors alive.
        _state.in_subscriber, call.error = False, None


class _ModuleCalls(Source):
    _for_all: patches.Patch | None = None

    def narrow_to(self, module_class: type) -> None:
        """Announce the calls of one class only, so that others cost nothing, unless there is another subscriber."""
        if self._for_all and len(self._subscribers) == 1 and self._for_all.undo():
            self._for_all = None
            patches.replace_on(module_class, "__call__", self.wrap, needed_by=self._needed_by)

    def _patch(self) -> None:
        patches.after_import("torch", self._patch_base)

    def _patch_base(self, torch: Any) -> None:
        base, name = torch.nn.Module, "torch.nn.Module.__call__"
        self._for_all = patches.replace_on(base, "__call__", self.wrap, needed_by=self._needed_by, name=name)


class _Derived(Source):
    """The calls of what another source's functions make."""

    def __init__(self, maker: Source) -> None:
        super().__init__()
        self._maker = maker

    def subscribe(self, subscriber: Subscriber, *, needed_by: Collection[str]) -> None:
        super().subscribe(subscriber, needed_by=needed_by)
        self._maker._needed_by.update(needed_by)

    def _patch(self) -> None:
        self._maker.subscribe(self._on_made, needed_by=())

    def _on_made(self, call: Call) -> Listening:
        raise NotImplementedError


class _OptimizerSteps(_Derived):
    """Each class has a `step` of its own, which is patched when its first optimizer is made."""

    _classes: frozenset[type] = frozenset()

    def _on_made(self, call: Call) -> Listening:
        yield
        if (made := type(call.arguments[0])) not in self._classes:
            self._classes |= {made}
            patches.replace_on(made, "step", self._wrap_step, needed_by=self._needed_by)

    def _wrap_step(self, real: Any) -> Any:
        announced = self.wrap(real)
        if hasattr(real, "__wrapped__"):  # Dynamo swaps a step for the function that it wraps
            announced.__wrapped__ = self._wrap_step(real.__wrapped__)  # not a patch
        return announced


class _CompiledCalls(_Derived):
    def _on_made(self, call: Call) -> Listening:
        yield
        model = call.arguments[0] if call.arguments else call.options.get("model")
        if model is not None and inspect.isfunction(call.result):  # without one, it gives a decorator that calls again
            call.result = self.wrap(call.result, model)


class _ForwardCalls(_Derived):
    """Dynamo reads a class's `forward` itself, so these end when it is first used."""

    def _on_made(self, call: Call) -> Listening:
        yield
        owner = next(each for each in type(call.arguments[0]).__mro__ if "forward" in vars(each))
        is_own = inspect.isfunction(vars(owner)["forward"]) and owner is not sys.modules["torch"].nn.Module
        if is_own and not dynamo.is_used():
            patches.replace_on(owner, "forward", self._replacement, needed_by=())
            dynamo.on_first_use[:] = [lambda: patches.undo(self._replacement)]

    def _replacement(self, real: Any) -> Any:
        return _OutsideTorch(real, self.wrap(real))


class _OutsideTorch:
    """A method that is the real one to torch's own code, such as `Module.__call__` and TorchScript."""

    def __init__(self, real: Any, announced: Any) -> None:
        self._real, self._announced = real, announced

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        is_torch = instance is None or sys._getframe(1).f_globals.get("__name__", "").startswith("torch.")
        return (self._real if is_torch else self._announced).__get__(instance, owner)


MODULE_CALL = _ModuleCalls()  # nested calls too, and those of a compiled module, whose class is OptimizedModule
FORWARD_CALL = _ForwardCalls(Source("torch:nn.Module.__init__"))  # `module.forward(...)`, and `super().forward(...)`
BACKWARD = Source("torch:autograd.backward")
OPTIMIZER_MADE = Source("torch:optim.Optimizer.__init__")
OPTIMIZER_STEP = _OptimizerSteps(OPTIMIZER_MADE)  # a step that calls its base class's step may give a nested event
SCALER_STEP = Source("torch.amp.grad_scaler:GradScaler.step", "torch.cuda.amp.grad_scaler:GradScaler.step")
COMPILE = Source("torch:compile", optional=True)
COMPILED_CALL = _CompiledCalls(COMPILE)  # of a function that torch.compile has returned
GRAPH_REPLAY = Source("torch:cuda.CUDAGraph.replay", optional=True)
THREAD_START = Source("threading:Thread.start")
PROCESS_START = Source("multiprocessing.process:BaseProcess.start")
PROGRAM_START = Source("subprocess:Popen._execute_child")
SHELL_START = Source("os:system")
KILL = Source("os:kill", "os:killpg")
GROUP_MADE = Source("torch.distributed.distributed_c10d:_update_default_pg", optional=True)
PRINT = Source("sys:stdout.write")
PRINT_TO_STDERR = Source("sys:stderr.write")
BAR_LABELLED = Source(
    *(f"tqdm.std:tqdm.set_{name}{end}" for name in ("postfix", "description") for end in ("", "_str"))
)
FILE_SAVED = Source("torch:save", "torch:jit.save", "safetensors.torch:save_file", optional=True)  # by compiled code
DESCRIBED = Source("torch:nn.Module.__repr__", "torch:optim.Optimizer.__repr__", optional=True)
WARNING = Source("warnings:_showwarnmsg")  # one that the filters let through
