"""Makes sure that a timed call does its work, and does not just promise it or find it used up."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from typing import Any, Callable, Iterator

from torchmatrix.worker.callables.bench import Bench
from torchmatrix.worker.callables.reaching import MOST_REACHED, reachable
from torchmatrix.worker.process.errors import Misuse

_LAZY = (map, filter, zip)
_END = object()


def eager(call: Any) -> Any:
    """Return a callable that runs a generator or coroutine function to its end, and any other as it is."""
    if inspect.isgeneratorfunction(call):
        return lambda: list(call())
    if inspect.iscoroutinefunction(call):
        import asyncio

        loop = asyncio.new_event_loop()
        return lambda: loop.run_until_complete(call())
    return call


def require_done(result: Any) -> None:
    """Raise Misuse if a call's result is work that is still to be done."""
    is_promise = inspect.isawaitable(result) or inspect.isasyncgen(result)
    if is_promise or inspect.isgenerator(result) or isinstance(result, _LAZY) or _is_itertool(result):
        advice = "await it in an `async def`, and return that function" if is_promise else "wrap it in list(...)"
        raise Misuse(f"the callable returns a {type(result).__name__}, whose work would never run; {advice}")


def require_repeatable(bench: Bench, call: Callable[[], Any]) -> None:
    """Raise Misuse if the callable, after its timed calls, holds an iterator that is used up and stays so."""
    if spent := [each for each in _iterators(call) if _is_used_up(each)]:
        (bench.reset or call)()  # either may start over
        if any(each is other for other in _iterators(call) for each in spent):
            raise Misuse(
                "the callable has used up an iterator, so its later calls do no work; "
                "give it a list, or make the iterator inside it"
            )


def _iterators(call: Callable[[], Any]) -> list[Iterator[Any]]:
    return [each for each in itertools.islice(reachable(call, set()), MOST_REACHED) if isinstance(each, Iterator)]


def _is_itertool(value: Any) -> bool:
    return type(value).__module__ == "itertools"


def _is_used_up(iterator: Iterator[Any]) -> bool:
    if inspect.isgenerator(iterator):
        return iterator.gi_frame is None
    # Any other kind might block, as a pipe does.
    if type(iterator).__module__ in ("builtins", "itertools", "torch.utils.data.dataloader"):
        with contextlib.suppress(Exception):
            return next(iterator, _END) is _END
    return False
