"""The keys that flags and files share, and how each one's value is read."""

import difflib
from collections.abc import Callable, Collection, Mapping
from typing import Any

from torchmatrix.config import values
from torchmatrix.config.settings import Accepted
from torchmatrix.errors import InputError
from torchmatrix.model.columns import NamedColumn

Reader = Callable[[Any], Any]


def nearest(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(sorted(known))}"


def read_table(table: Any, readers: Mapping[str, Reader], needed: Collection[str] = ()) -> dict[str, Any]:
    found = {}
    for typed, value in _table(table).items():
        key = typed.lower().replace("_", "-")
        if key not in readers:
            raise InputError(f"unknown key {typed!r}; {nearest(key, readers)}")
        try:
            found[key] = readers[key](value)
        except InputError as error:
            raise InputError(f"{typed}: {error}") from None
    for key in needed:
        if not found.get(key):
            raise InputError(f"an entry lacks its {key!r}")
    return found


def _table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table, not {value!r}")
    return value


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"expected one value, not {value!r}")
    return str(value)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value)) if isinstance(value, list | tuple) else (_text(value),)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, not {value!r}")
    return value


def _typed(read: Callable[[str], Any]) -> Reader:
    return lambda value: read(_text(value))


def _choice(*known: str) -> Reader:
    def read(value: Any) -> str:
        word = _text(value).strip().lower()
        if word not in known:
            raise InputError(f"{value!r} is unknown; {nearest(word, known)}")
        return word

    return read


def _each(read: Reader) -> Reader:
    return lambda value: tuple(read(word.strip()) for text in _texts(value) for word in text.split(","))


def _vary(value: Any) -> tuple[str, ...]:
    if not isinstance(value, Mapping):
        return _texts(value)
    axes: list[str] = []
    for key, inner in value.items():
        axes += [f"{key}.{axis}" for axis in _vary(inner)] if isinstance(inner, Mapping) else [_axis(key, inner)]
    return tuple(axes)


def _axis(key: str, choices: Any) -> str:
    return f"{key}={','.join(_texts(choices))}"


def _thresholds(value: Any) -> dict[str, float]:
    """TOML reads an unquoted `matmul.square = 5` as a table inside a table."""
    found: dict[str, float] = {}
    for key, inner in _table(value).items():
        if isinstance(inner, Mapping):
            found |= {f"{key}.{rest}": percent for rest, percent in _thresholds(inner).items()}
        else:
            found[key] = values.percent(_text(inner))
    return found


def _ratio(value: Any) -> float:
    try:
        return float(_text(value).lower().removesuffix("x"))
    except ValueError:
        raise InputError(f"{value!r} is not a ratio, such as 1.5") from None


def _accepted(value: Any) -> tuple[Accepted, ...]:
    readers = {"case": _text, "reason": _text, "column": _text, "up-to": _ratio}
    entries = [read_table(entry, readers, ("case", "reason")) for entry in (value if type(value) is list else [value])]
    return tuple(Accepted(up_to=entry.pop("up-to", None), **entry) for entry in entries)


def _columns(value: Any) -> dict[str, NamedColumn]:
    readers: dict[str, Reader] = {
        "torch": _text,
        "python": _text,
        "with": _texts,
        "threads": _typed(values.count),
        "env": lambda table: {name: _text(setting) for name, setting in _table(table).items()},
    }
    entries = {name: read_table(entry, readers, ("torch",)) for name, entry in _table(value).items()}
    return {name: NamedColumn(packages=entry.pop("with", ()), **entry) for name, entry in entries.items()}


# key: the reader of its value, and its place in Settings
KEYS: dict[str, tuple[Reader, str]] = {
    "targets": (_texts, "targets"),
    "k": (_texts, "select"),
    "tag": (_each(str), "tags"),
    "all": (_flag, "all"),
    "args": (lambda value: _texts(value) if isinstance(value, list) else values.words(_text(value)), "args"),
    "requirements": (_texts, "requirements"),
    "torch": (_texts, "torch"),
    "vary": (_vary, "vary"),
    "repeat": (_text, "repeat"),
    "with": (_texts, "sources.packages"),
    "backend": (_text, "sources.backend"),
    "torch-index": (_text, "sources.torch_index"),
    "python": (_text, "sources.python"),
    "cache-cap": (_typed(values.size_bytes), "sources.cache_cap_bytes"),
    "offline": (_flag, "sources.offline"),
    "columns": (_columns, "sources.named"),
    "device": (lambda value: values.devices(",".join(_texts(value))), "devices"),
    "threads": (_typed(values.count), "threads"),
    "timeout": (_typed(values.duration_s), "timeout_s"),
    "budget": (_typed(values.duration_s), "budget_s"),
    "memory-cap": (_typed(values.size_bytes), "memory_cap_bytes"),
    "threshold": (_typed(values.percent), "threshold"),
    "thresholds": (_thresholds, "thresholds"),
    "accepted": (_accepted, "accepted"),
    "fail-on": (_each(_choice("slower", "changed", "different")), "fail_on"),
    "good": (_text, "good"),
    "bad": (_text, "bad"),
    "among": (_texts, "among"),
    "for": (_choice("slowdown", "speedup", "result", "memory", "cliff"), "sought"),
    "part": (_text, "part"),
    "explain": (_flag, "explain"),
    "experiments": (_flag, "experiments"),
    "out": (_text, "out"),
    "resume": (_flag, "resume"),
    "shard": (_typed(values.shard), "shard"),
    "executor": (_choice("local", "slurm"), "executor"),
    "shards": (_typed(values.count), "slurm.shards"),
    "slurm-partition": (_text, "slurm.partition"),
    "slurm-cpus": (_typed(values.count), "slurm.cpus"),
    "slurm-gpus": (_typed(values.count), "slurm.gpus"),
    "slurm-time": (_typed(values.duration_s), "slurm.time_s"),
    "slurm-exclusive": (_flag, "slurm.exclusive"),
}
READERS = {key: reader for key, (reader, _) in KEYS.items()}
