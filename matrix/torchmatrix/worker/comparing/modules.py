"""Follows a program into and out of its layers, and has what crosses each one's boundary compared."""

from __future__ import annotations

import contextlib
import sys
from typing import Any, Callable, Iterator

from torchmatrix.portable.compared import DRAWN_FROM, LOSS, PROGRAM, Key
from torchmatrix.worker.comparing import containers, tensors
from torchmatrix.worker.comparing.boundary import Boundary
from torchmatrix.worker.comparing.choices import Choices
from torchmatrix.worker.comparing.frames import Frame, rounding_in
from torchmatrix.worker.comparing.gradients import Gradients
from torchmatrix.worker.comparing.names import Names, named_arguments
from torchmatrix.worker.comparing.side import Side
from torchmatrix.worker.comparing.sketch import rounding_of
from torchmatrix.worker.comparing.state import State
from torchmatrix.worker.events import Call
from torchmatrix.worker.process import dynamo

COMPILED = "(compiled function)"
_MOST_CALLS = 10_000  # of layers in a step; later ones are part of the code around them


class Modules:
    def __init__(self, side: Callable[[], Side | None], names: Names | None = None) -> None:
        self._torch, self._side = sys.modules["torch"], side
        self.names, self._choices = names or Names(), Choices()
        self.state, self.program = State(self.names), Frame(PROGRAM)
        self.gradients = Gradients(side, self.names, self.state, self.program)
        self._stack = [self.program]
        self._had_equal_outputs = True  # of the models in the step before, from which the next inputs may be made

    @property
    def stack(self) -> list[str]:
        return [each.name for each in self._stack if each.name != PROGRAM]

    @property
    def innermost(self) -> str | None:
        return next(reversed(self.stack), None)

    def begin_step(self, was_all_equal: bool) -> None:
        program, self.state.was_all_equal = self.program, was_all_equal
        self._had_equal_outputs = program.has_equal_values
        program.has_equal_values = program.has_equal_gradients = program.has_gradient = program.is_exact = True
        program.merged.clear()
        self.gradients.begin_step()

    def compare_models(self, side: Side) -> None:
        """Compare the state of all models, where code that cannot be followed may use or change any of them."""
        for model in self.names.models():
            self.state.before_model(side, model)

    @contextlib.contextmanager
    def in_backward(self, side: Side, roots: Any) -> Iterator[None]:
        """Compare the loss. A layer that is called meanwhile is recomputing its outputs from saved inputs."""
        for _, loss in containers.found_in(roots):
            if (plain := tensors.dense(loss)) is not None and plain.numel() == 1 and not plain.is_complex():
                key, around = Key("forward", LOSS, "", "", side.numbered(LOSS)), self._stack[-1]
                if met := side.meet(key.text, plain, [], around.rounding):
                    around.is_exact &= not side.record(key, met, around.name, around.has_equal_values).error
                theirs, _ = side.tell(f"value {key.text}", float(plain))
                side.found["losses"] += [] if theirs is None else [(theirs, float(plain))]
        self._stack.append(recomputing := Frame(PROGRAM))
        recomputing.has_equal_values, recomputing.rounding = side.is_all_equal, self.program.rounding
        recomputing.has_gradient = True
        try:
            yield
        finally:
            self._stack.pop()

    def is_innermost(self, module: Any) -> bool:
        return self._stack[-1].module == id(module)

    def compare_drawn_from(self, side: Side, name: str, tensor: Any) -> None:
        """Compare what a draw depends on, since taking over its result would hide a difference there."""
        around, plain = self._stack[-1], tensors.dense(tensor)
        key = Key("forward", DRAWN_FROM, around.name, name, side.numbered(f"{DRAWN_FROM} {around.name} {name}"))
        met = None if plain is None else side.meet(key.text, plain, [], around.rounding)
        if met and met.fits:
            side.record(key, met, around.name, around.has_equal_values)

    def name_of(self, side: Side, call: Call) -> str | None:
        """Return the name of the module that is being called, or None if the call is left to the code around it."""
        module, given = call.arguments[0], containers.found_in([call.arguments, call.options])
        if side.count("calls of layers") > _MOST_CALLS or any(tensors.is_traced(each) for _, each in given):
            return None
        if len(self._stack) == 1 and dynamo.is_exporting():  # which knows its example inputs by their identity
            return None
        if len(self._stack) == 1 and not side.scope:
            self.state.before_model(side, self.names.model_of(module))
        return self.names.of(module)

    @contextlib.contextmanager
    def in_module(self, side: Side, call: Call, name: str, is_compiled: bool) -> Iterator[None]:
        module, *arguments = call.arguments
        parts, named = self.names.claim(name, module, is_compiled), named_arguments(module, arguments, call.options)
        with self._in_layer(side, call, name, parts, named):
            yield

    @contextlib.contextmanager
    def in_compiled_function(self, side: Side, call: Call) -> Iterator[None]:
        """Outside all modules it is a layer that may call any model. Inside one it is part of that."""
        if len(self._stack) > 1:
            yield
            return
        self.compare_models(side)
        parts = [part for model in self.names.models() for part in self.names.claim(COMPILED, model, is_whole=True)]
        with self._in_layer(side, call, COMPILED, parts, {**dict(enumerate(call.arguments)), **call.options}):
            yield

    @contextlib.contextmanager
    def _in_layer(self, side: Side, call: Call, name: str, parts: list[Any], named: Any) -> Iterator[None]:
        around, frame = self._stack[-1], Frame(name, str(side.count(f"layer {name}")), id(parts[0]) if parts else 0)
        frame.has_equal_values = self.state.unequal.isdisjoint(map(id, parts))
        self.gradients.of_parameters(() if side.scope else parts)
        arguments = containers.by_tensor(named)
        self._note_precision(frame, parts, [each for each, _ in arguments])
        boundary = Boundary(side, self.gradients, self._choices, around, frame, around is self.program)
        undo: list[Any] = []
        given = {id(each): boundary.given(each, item, self._had_equal_outputs) for each, item in arguments}
        call.arguments, call.options = (
            containers.replaced(each, given, undo) for each in (call.arguments, call.options)
        )
        self._stack.append(frame)
        try:
            yield
        finally:
            self._stack.pop()
            containers.restore(undo)
        if call.error:
            return
        boundary.pass_on_writes()
        if self._side() is side:
            self.state.note_call(frame)
            outputs = containers.by_tensor((call.result,) if self._torch.is_tensor(call.result) else call.result)
            if around is self.program and not any(tensors.dense(each) is not None for each, _ in outputs):
                outputs = self._in_other_forms(side, name, call.result)
            call.result = containers.replaced(call.result, boundary.returned(outputs), [])

    def _in_other_forms(self, side: Side, name: str, result: Any) -> list[tuple[Any, str]]:
        """Return copies of the numbers in what a model returns instead of plain tensors."""
        with tensors.unseen():
            found = list(containers.numbers_in(result))
        if not found and result is not None:
            side.found.setdefault("unreadable", []).append(name)
        return found

    def _note_precision(self, frame: Frame, parts: list[Any], arguments: list[Any]) -> None:
        parameters = [each for part in parts for each in part._parameters.values() if each is not None]
        is_recurrent = any(isinstance(each, self._torch.nn.RNNBase) for each in parts)
        for device in {each.device.type for each in (*arguments, *parameters)}:
            frame.computes_with(rounding_in(device, parameters, is_recurrent))
        for each in arguments:
            frame.computes_with(rounding_of(each))
