"""Notes which of the user's lines run, through `sys.monitoring`, or before 3.12 its line events."""

from __future__ import annotations

import contextlib
import dis
import sys
import threading
from types import CodeType, FrameType
from typing import Any, Callable, Iterator

from torchmatrix.worker import events, patches
from torchmatrix.worker.comparing.names import is_compiled
from torchmatrix.worker.process import dynamo
from torchmatrix.worker.process.failures import is_library

_TOOL = 4  # a number of `sys.monitoring` that is reserved for no debugger, profiler or coverage tool


class Lines:
    """`files` holds the user's, as they are compiled."""

    def __init__(self, files: dict[str, Any]) -> None:
        self._files = files
        self.seen: dict[tuple[str, int], None] = {}  # in the order in which they first ran
        self._unseen: dict[CodeType, set[int]] = {}
        self._monitoring: Any = getattr(sys, "monitoring", None)
        self._on_call, self._has_compiled = self._tracer(), False
        # Compiled code runs no line. Those that Dynamo has read count as run.
        path = "torch._dynamo:symbolic_convert.InstructionTranslatorBase.step"
        dynamo.on_import(lambda _: patches.replace(path, self._noting_steps, needed_by=()))

    def begin(self) -> None:
        if monitoring := self._monitoring:
            monitoring.use_tool_id(_TOOL, "torchmatrix")
            monitoring.register_callback(_TOOL, monitoring.events.LINE, self._on_line)
            monitoring.register_callback(_TOOL, monitoring.events.PY_START, self._on_start)
            monitoring.set_events(_TOOL, monitoring.events.PY_START)
            return
        # Line events slow all Python code, so they are off for imports of libraries, compiling and loaders.
        patches.replace(
            "importlib.machinery:SourceFileLoader.exec_module", patches.around(self._importing), needed_by=()
        )
        patches.replace("torch.utils.data.dataloader:_BaseDataLoaderIter.__next__", self._loading, needed_by=())
        events.COMPILE.subscribe(self._on_compile, needed_by=())
        events.COMPILED_CALL.subscribe(self._unwatched, needed_by=())
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)

    def end(self) -> bool:
        """Stop, and return whether all lines were seen. The program may have started a debugger or a profiler."""
        if self._monitoring:
            return True
        is_ours = sys.gettrace() in (self._on_call, None)
        sys.settrace(None)
        return is_ours

    @dynamo.never_compiled
    def _on_start(self, code: CodeType, _: int) -> Any:
        if code.co_filename in self._files:
            self._monitoring.set_local_events(_TOOL, code, self._monitoring.events.LINE)
        return self._monitoring.DISABLE

    @dynamo.never_compiled
    def _on_line(self, code: CodeType, line: int) -> Any:
        self.seen[code.co_filename, line] = None
        return self._monitoring.DISABLE

    def _tracer(self) -> Callable[..., Any]:
        files, seen, unseen = self._files, self.seen, self._unseen

        @dynamo.never_compiled
        def on_line(frame: FrameType, event: str, _: Any) -> Any:
            if event == "line" and frame.f_lineno in (left := unseen[frame.f_code]):
                left.discard(frame.f_lineno)
                seen[frame.f_code.co_filename, frame.f_lineno] = None
            return on_line

        @dynamo.never_compiled
        def on_call(frame: FrameType, event: str, _: Any) -> Any:
            code = frame.f_code
            if code.co_filename not in files:
                return None
            if code not in unseen:
                unseen[code] = dynamo.untraced(_lines_of, code)
            return on_line if unseen[code] else None

        return on_call

    @contextlib.contextmanager
    def _switched(self, is_on: bool) -> Iterator[None]:
        before = sys.gettrace()
        if before not in (self._on_call, None):
            yield
            return
        sys.settrace(self._on_call if is_on else None)
        try:
            yield
        finally:
            sys.settrace(before)

    def _importing(self, real: Any, loader: Any, module: Any) -> None:
        with self._switched(not is_library(loader.path)):
            real(loader, module)

    def _loading(self, real: Any) -> Any:
        kinds: set[type] = set()  # of data sets, whose first batch shows their lines

        def __next__(batches: Any) -> Any:
            is_new = (kind := type(getattr(batches, "_dataset", None))) not in kinds
            kinds.add(kind)
            with self._switched(is_new and sys.gettrace() is not None):
                return real(batches)

        return __next__

    def _on_compile(self, call: events.Call) -> events.Listening:
        if not self._has_compiled:
            self._has_compiled = True
            events.BACKWARD.subscribe(self._unwatched, needed_by=())
            events.MODULE_CALL.subscribe(self._on_module, needed_by=())
        yield

    def _on_module(self, call: events.Call) -> events.Listening:
        if is_compiled(call.arguments[0]):
            yield from self._unwatched(call)

    def _unwatched(self, call: events.Call) -> events.Listening:
        with self._switched(False):
            yield

    def _noting_steps(self, real: Any) -> Any:
        def step(translator: Any) -> Any:
            try:
                return real(translator)
            finally:
                file = getattr(getattr(translator, "f_code", None), "co_filename", "")
                if file in self._files:
                    self.seen[file, getattr(translator, "lineno", 0)] = None

        return step


def _lines_of(code: CodeType) -> set[int]:
    """Return the lines that can give an event. A function's `def` gives none."""
    lines = {line for _, line in dis.findlinestarts(code) if line}
    return lines - {code.co_firstlineno} if len(lines) > 1 and code.co_name != "<module>" else lines
