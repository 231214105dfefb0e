"""The `case` decorator, and how a case gets its id."""

from __future__ import annotations

import itertools
import math
from typing import Any, Callable, Iterable, Mapping, NamedTuple, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

MARK = "__torchmatrix_case__"
DEVICES = ("cpu", "cuda", "mps", "xpu")
MAX_GRID = 1000


class Declaration(NamedTuple):
    params: dict[str, list[Any]]
    requires: list[str]
    devices: list[str]
    tags: list[str]
    random: bool
    sum_of: list[str]


def declare(
    *,
    params: Mapping[str, Iterable[Any]] | None = None,
    requires: str | Iterable[str] = (),
    devices: str | Iterable[str] = (),
    tags: str | Iterable[str] = (),
    random: bool = False,
    sum_of: Iterable[str] = (),
) -> Declaration:
    if not isinstance(params or {}, Mapping):
        raise ValueError(f"params must map names to lists of values, not {params!r}")
    grid = {name: _values(name, values) for name, values in (params or {}).items()}
    size = math.prod(len(values) for values in grid.values())
    if size > MAX_GRID:
        raise ValueError(f"params make at least {size} cases; the limit for one function is {MAX_GRID}")
    for device in _listed(devices):
        if device not in DEVICES:
            raise ValueError(f"unknown device {device!r} in devices; choose from {', '.join(DEVICES)}")
    return Declaration(grid, _listed(requires), _listed(devices), _listed(tags), bool(random), _listed(sum_of))


@overload
def case(function: F) -> F: ...
@overload
def case(
    *,
    params: Mapping[str, Iterable[Any]] | None = ...,
    requires: str | Iterable[str] = ...,
    devices: str | Iterable[str] = ...,
    tags: str | Iterable[str] = ...,
    random: bool = ...,
    sum_of: Iterable[str] = ...,
) -> Callable[[F], F]: ...
def case(function: Any = None, **options: Any) -> Any:
    """Mark a function as a case. It takes `bench`, and returns a callable to time or yields one for each step.

    params: lists of values; each combination is a case of its own.
    requires: requirements such as "torch>=2.0". A column that does not meet them is skipped.
    devices: the kinds of device on which the case means something; by default, all.
    tags: words for `--tag`.
    random: the output is random, so it is not compared.
    sum_of: functions of this file that time this case's parts alone; the report says whether they add up.
    """
    declaration = declare(**options)

    def mark(marked: F) -> F:
        if not callable(marked):
            raise ValueError(f"case() takes its options by name, as in case(params=...), not {marked!r}")
        setattr(marked, MARK, declaration)
        return marked

    return mark if function is None else mark(function)


def expand(stem: str, function: str, declaration: Declaration) -> list[tuple[str, dict[str, Any]]]:
    """Return each case's id and arguments."""
    axes = [
        [(name, _label(value, index), value) for index, value in enumerate(values)]
        for name, values in declaration.params.items()
    ]
    cases = []
    for choice in itertools.product(*axes):
        labels = ",".join(f"{name}={label}" for name, label, _ in choice)
        labels = labels.encode(errors="backslashreplace").decode()  # a lone surrogate cannot be stored
        arguments = {name: value for name, _, value in choice}
        cases.append((f"{stem}.{function}[{labels}]" if labels else f"{stem}.{function}", arguments))
    return cases


def _label(value: Any, index: int) -> str:
    """Return a parameter's part of an id.

    Text that is the same in every process and release: an address or a module's repr is neither.
    """
    if type(value).__name__ in ("dtype", "device", "memory_format"):
        return str(value)
    if isinstance(value, (tuple, list, dict)):
        return f"#{index}" if " at 0x" in repr(value) else str(value).replace(", ", ",")
    if value is None or isinstance(value, (str, int, float, complex)):
        return str(value)
    name = getattr(value, "__name__", "")
    return name if name.isidentifier() else f"#{index}"


def _values(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise ValueError(f"params[{name!r}] must be a list of values, not {values!r}")
    listed = list(itertools.islice(values, MAX_GRID + 1))
    if not listed:
        raise ValueError(f"params[{name!r}] has no values")
    return sorted(listed, key=str) if isinstance(values, (set, frozenset)) else listed


def _listed(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
