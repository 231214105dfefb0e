"""Takes part in comparing two processes of a program step by step. `worker/comparing` says how."""

from __future__ import annotations

import contextlib
import functools
import os
import pathlib
import random
import sys
import threading
import zlib
from typing import Any, Iterator

from torchmatrix.portable.compared import BACKWARD, HEARTBEAT, TRAINING, UPDATE, StepCompared, StepOrder
from torchmatrix.worker import events, patches
from torchmatrix.worker.column import device
from torchmatrix.worker.column.describing import read_setting
from torchmatrix.worker.comparing import draws
from torchmatrix.worker.comparing.calls import Calls
from torchmatrix.worker.comparing.charge import Charge, held_by
from torchmatrix.worker.comparing.modules import COMPILED, Modules
from torchmatrix.worker.comparing.names import is_compiled
from torchmatrix.worker.comparing.shared import SharedWeights
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.threads import Threads
from torchmatrix.worker.events import Call, Listening
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.failures import place_of
from torchmatrix.worker.programs import starts
from torchmatrix.worker.watchers import BaseWatcher, Surroundings

_NOTHING = contextlib.nullcontext()
_COARSE = ("backends.cuda.matmul.allow_tf32", "backends.cudnn.allow_tf32")
_LEAVES_ROOM = 0.3  # of the card: a process that reserves more gives it back while the other runs


class Watcher(BaseWatcher):
    """Its options are `folder`, `leads`, `shares_draws`, and whether a follower `disturbs` what it takes over.

    With a `suspect`, the calls in that step and module are compared too. With `only_prints`, no tensor is.
    """

    def __init__(self, options: Any, around: Surroundings) -> None:
        super().__init__(options, around)
        self._begin_process()
        self._states: list[bytes] = []
        self._modules: Modules | None = None
        self._draws: draws.Draws | None = None
        self._calls: Calls | None = None
        self._step, self._phase, self._was_all_equal = 0, "start", True
        self._compiled_depth, self._shared = 0, SharedWeights()
        self._updating: list[Any] = []  # the optimizers whose step is running
        draws.seed_everything(zlib.crc32(starts.inherited().name.encode()))
        patches.after_import("torch", self._adopt)
        sys.addaudithook(self._on_audit)

    def forked(self) -> None:
        self._begin_process()
        random.seed(random.Random().getrandbits(64))  # Python has just seeded it from the system's entropy

    def _begin_process(self) -> None:
        self._side: Side | None = None
        self._placed: set[str] = set()
        self._process, self._has_turn = os.getpid(), threading.Event()
        self._charge, self._threads = Charge(self.around.program), Threads(self.options["folder"])

    def resumed(self, order: Any) -> None:
        if order:
            self._begin_step(order)
        self._has_turn.set()

    def meanwhile(self) -> None:
        if side := self._side:
            side.show_so_far()

    def pausing(self) -> StepCompared | None:
        self._has_turn.clear()
        return self.read()

    def read(self) -> StepCompared | None:
        side, self._side = self._side, None
        if side is None:
            return None
        found, self._was_all_equal = side.close(), side.is_all_equal
        if self._calls:
            found["calls"] = self._calls.close()
        found["drew"], found["coarse"] = draws.states() != self._states, sum(bool(read_setting(p)) for p in _COARSE)
        found["has_helpers"] = bool(getattr(sys.modules.get("multiprocessing"), "active_children", list)())
        found["is_pooled"], found["trains_in_thread"] = self._charge.is_pooled, self._charge.has_moved
        found["races"] = self._shared.were_copied
        cuda: Any = sys.modules["torch"].cuda if device.cuda_started() else None
        if hasattr(cuda, "mem_get_info"):
            found["peak_bytes"] = cuda.max_memory_allocated()
            if cuda.memory_reserved() > _LEAVES_ROOM * cuda.mem_get_info()[1]:
                cuda.empty_cache()
        return found

    def _begin_step(self, order: StepOrder) -> None:
        options, self._step, name = self.options, order["step"], self.around.program.start.name
        side = self._side = Side(options["folder"], order, options["leads"], options["disturbs"], name)
        # The first step begins from one seed, and so the follower need not wait while the program starts up.
        for number, generator in enumerate(draws.generators() if self._step > 1 and not self._charge.is_pooled else ()):
            draws.share_state(side, f"generator {number}", generator)
        self._states = draws.states()
        if self._modules:
            self._modules.begin_step(self._was_all_equal)

    def _adopt(self, torch: Any) -> None:
        if self.options.get("only_prints") or not hasattr(torch, "autograd"):  # the second is a stand-in for torch
            return
        self._is_tracing_script = torch.jit.is_tracing
        modules = self._modules = Modules(self._current)
        modules.begin_step(True)
        for source, subscriber in (
            (events.MODULE_CALL, self._on_module),
            (events.FORWARD_CALL, self._on_forward),
            (events.COMPILED_CALL, self._on_compiled),
            (events.GRAPH_REPLAY, self._on_replay),
            (events.BACKWARD, self._on_backward),
            (events.OPTIMIZER_MADE, self._on_optimizer),
            (events.OPTIMIZER_STEP, self._on_update),
        ):
            source.subscribe(functools.partial(subscriber, modules), needed_by=["result"])
        if self.options["shares_draws"]:
            self._draws = draws.Draws(
                lambda: None if self._charge.is_pooled else self._current(),
                lambda: (self._phase, modules.innermost),
                modules.compare_drawn_from,
            )
            self._draws.mode.__enter__()
        if self.options.get("suspect", {}).get("phase") in ("forward", "backward"):
            self._calls = Calls(functools.partial(self._in_suspect, modules), lambda: modules.innermost)
            self._calls.mode.__enter__()

    def _on_audit(self, event: str, _: Any) -> None:
        """An import is no part of the program's pace, and no stall."""
        if event == "import" and self._side:
            self._side.beat()
        elif event == "import" and not self._step:
            pathlib.Path(self.options["folder"], HEARTBEAT).touch()

    def _current(self) -> Side | None:
        return self._side if os.getpid() == self._process and not device.is_capturing() else None

    def _in_charge(self) -> Side | None:
        """Return the side in the thread that is in charge, or in one that runs its backward pass."""
        return self._current() if self._is_main() and not self._is_tracing_script() else None

    def _in_other_thread(self) -> Side | None:
        """Threads that a model starts itself, as DataParallel does, are part of that model."""
        if self._is_main() or _is_started_by_torch() or os.getpid() != self._process or self._is_tracing_script():
            return None
        self._has_turn.wait()  # or its call would fall between two steps
        return self._current()

    def _is_main(self) -> bool:
        return self._charge.is_here() or (self._phase == "backward" and _is_native_thread())

    def _note_training(self) -> None:
        if side := self._in_other_thread():
            side.note_thread(TRAINING, None)

    def _on_module(self, modules: Modules, call: Call) -> Listening:
        module = call.arguments[0]
        if self._phase in ("start", "input") and not self._threads.is_inside and self._current():
            self._before_model(module)
        if side := self._in_other_thread():
            yield from self._threads.on_module(side, call, self._charge.is_trained_in_a_thread(module))
            return
        side = None if self._compiled_depth else self._in_charge()
        name = modules.name_of(side, call) if side else None
        if side is None or name is None:
            return
        self._note_place(side, name)
        if self._suspect().get("module") == name and self._suspect()["phase"] != "update":
            self._note_entry(side, type(module).__name__)
        as_compiled = self._compiled(modules, side) if is_compiled(module) else _NOTHING
        with self._in_phase("forward"), modules.in_module(side, call, name, is_compiled(module)), as_compiled:
            yield

    def _before_model(self, module: Any) -> None:
        self.around.program.calls_model = True
        if self._charge.moves_here(module) and self._draws:
            self._draws.mode.__enter__()
        if self.around.program.turns.has_others and self._charge.may_train:
            self._shared.copy([*module.parameters(), *module.buffers()])

    def _on_optimizer(self, modules: Modules, call: Call) -> Listening:
        yield
        self._charge.optimizers.add(call.arguments[0])

    def _on_forward(self, modules: Modules, call: Call) -> Listening:
        is_innermost = self._threads.is_innermost if self._in_other_thread() else modules.is_innermost
        if not is_innermost(call.arguments[0]):
            yield from self._on_module(modules, call)

    def _on_compiled(self, modules: Modules, call: Call) -> Listening:
        if not self._compiled_depth and (side := self._in_charge()):
            self._note_place(side, COMPILED)
            self.around.program.calls_model = True
            with self._in_phase("forward"), modules.in_compiled_function(side, call), self._compiled(modules, side):
                yield

    def _on_replay(self, modules: Modules, call: Call) -> Listening:
        if not self._compiled_depth and self._phase == "input" and (side := self._in_charge()):
            modules.compare_models(side)
        yield

    def _on_backward(self, modules: Modules, call: Call) -> Listening:
        self._note_training()
        if side := self._in_charge():
            self._note_place(side, BACKWARD)
            self._charge.has_trained = self.around.program.calls_model = True
            with self._in_phase("backward"), modules.in_backward(side, call.arguments[:1]), self._without_mode():
                yield

    def _on_update(self, modules: Modules, call: Call) -> Listening:
        self._note_training()
        optimizer = call.arguments[0]
        closure: Any = call.options.get("closure", (*call.arguments, None)[1])
        if any(each is optimizer for each in self._updating) or not (side := self._in_charge()):
            return
        self._note_place(side, UPDATE)
        if self.around.program.turns.has_others:
            self._shared.copy(held_by(optimizer))
        if self._suspect().get("phase") == "update":
            self._note_entry(side, f"{type(optimizer).__name__}.step")
            side.found.setdefault("options", []).extend(map(_numbers_of, optimizer.param_groups))
        are_equal: dict[int, bool] = {}

        def make_equal() -> None:
            if side := self._in_charge():
                are_equal.update(modules.state.before_update(side, optimizer, modules.program))

        @dynamo.never_compiled
        def with_equal_gradients(*arguments: Any, **options: Any) -> Any:
            loss = closure(*arguments, **options)
            dynamo.untraced(make_equal)
            return loss

        if not callable(closure):
            make_equal()
        elif "closure" in call.options:
            call.options = {**call.options, "closure": with_equal_gradients}
        else:
            call.arguments = (optimizer, with_equal_gradients, *call.arguments[2:])
        self._updating.append(optimizer)
        try:
            with self._in_phase("update"):
                yield
        finally:
            self._updating.pop()
        if not call.error and self._in_charge() is side:
            modules.state.after_update(side, optimizer, are_equal)

    @contextlib.contextmanager
    def _in_phase(self, phase: str) -> Iterator[None]:
        before, self._phase = self._phase, "backward" if self._phase == "backward" else phase
        try:
            yield
        finally:
            self._phase = "input" if before == "start" else before

    @contextlib.contextmanager
    def _compiled(self, modules: Modules, side: Side) -> Iterator[None]:
        """Leave compiled code as it is. It starts from the leader's generators, but its draws cannot be taken over."""
        for generator in draws.generators():
            draws.share_state(side, side.numbered("compiled"), generator)
        before, self._compiled_depth = draws.states(), self._compiled_depth + 1
        try:
            with self._without_mode():
                yield
        finally:
            self._compiled_depth -= 1
        if draws.states() != before:
            side.found["unmatched"].append(
                {"operator": "compiled code", "module": modules.innermost, "phase": "forward", "file": "", "line": 0}
            )

    def _without_mode(self) -> Any:
        path = "torch.utils._python_dispatch:_disable_current_modes"
        disabling = patches.find(path, needed_by=["result"]) if self._draws and dynamo.is_used() else None
        return disabling() if disabling else _NOTHING

    def _suspect(self) -> dict[str, Any]:
        suspect = self.options.get("suspect") or {}
        return suspect if suspect.get("step") == self._step else {}

    def _in_suspect(self, modules: Modules) -> Side | None:
        suspect, stack = self._suspect(), modules.stack
        is_inside = suspect and (suspect["module"] in stack or (suspect["module"] is None and not stack))
        is_programs = self._phase in ("input", "forward") and not (events.is_in_subscriber() or self._compiled_depth)
        return self._in_charge() if is_inside and is_programs and not modules.gradients.is_busy else None

    def _note_place(self, side: Side, name: str) -> None:
        if name not in self._placed:
            self._placed.add(name)
            if place := place_of(sys._getframe()):
                side.found.setdefault("places", {})[name] = place[:2]

    def _note_entry(self, side: Side, called: str) -> None:
        file, line, _ = place_of(sys._getframe()) or ("", 0, "")
        side.found.setdefault("entered", (file, line, called))


def _numbers_of(group: dict[str, Any]) -> dict[str, Any]:
    flat = {name: list(each) if isinstance(each, tuple) else each for name, each in group.items() if name != "params"}
    return {
        name: each
        for name, each in flat.items()
        if all(type(one) in (int, float) for one in (each if isinstance(each, list) else [each]))
    }


def _is_native_thread() -> bool:
    """Return whether Python did not start this thread. Such a one is a daemon named Dummy to `threading`."""
    return threading.current_thread().name.startswith("Dummy-")


def _is_started_by_torch() -> bool:
    target = getattr(threading.current_thread(), "_target", None)
    return str(getattr(target, "__module__", "")).startswith("torch.nn.")
