"""Parses values as people type them, on the command line or in a file."""

import difflib
import math
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Any

from torchmatrix.errors import InputError
from torchmatrix.portable import addresses

MAX_SHARDS = 1000
MAX_STEPS = 1_000_000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {f"{unit}s": seconds for unit, seconds in _SECONDS.items() if len(unit) > 2}
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
# Waits longer than this overflow the operating system's timers.
_LONGEST_S = 20 * 24 * 3600


def nearest(word: str, known: Collection[str]) -> str:
    """Return advice on a word that is not among the known ones."""
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(sorted(known))}"


def text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"expected one value, not {value!r}")
    return str(value)


def table(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table, not {value!r}")
    return value


def listed(value: Any) -> list[str]:
    """Return the words of one or several texts that are separated by commas."""
    return [word.strip() for each in _texts(value) for word in each.split(",")]


def one_of(choices: Collection[str]) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if (word := text(value).strip().lower()) not in choices:
            raise InputError(f"{value!r} is unknown; {nearest(word, choices)}")
        return word

    return parse


def some_of(choices: Collection[str]) -> Callable[[Any], list[str]]:
    return lambda value: list(map(one_of(choices), listed(value)))


def axes(value: Any) -> list[str]:
    """Return --vary's texts, also from a table of lists."""
    if not isinstance(value, Mapping):
        return _texts(value)
    return [f"{key}={','.join(_texts(choices))}" for key, choices in _flattened(value).items()]


def percents(value: Any) -> dict[str, float]:
    return {key: percent(inner) for key, inner in _flattened(table(value)).items()}


def ratio(value: Any) -> float:
    try:
        return float(text(value).lower().removesuffix("x"))
    except ValueError:
        raise InputError(f"{value!r} is not a ratio, such as 1.5") from None


def percent(value: Any) -> float:
    match = re.fullmatch(rf"({_NUMBER})\s*%?", text(value).strip())
    if not match or not 0 < float(match[1]) < 10_000:
        raise InputError(f"{value!r} is not a percentage above zero, such as 5 or 2.5%")
    return float(match[1])


def duration_s(value: Any) -> float:
    typed = text(value).strip().lower()
    pieces = [(typed, "s")] if re.fullmatch(_NUMBER, typed) else []
    if re.fullmatch(r"(?:[\d.]+ ?[a-z]+ ?)+", typed):
        pieces = re.findall(r"([\d.]+) ?([a-z]+)", typed)
    known = all(re.fullmatch(_NUMBER, number) and unit in _SECONDS for number, unit in pieces)
    seconds = math.fsum(float(number) * _SECONDS[unit] for number, unit in pieces) if known else 0
    if not 0 < seconds <= _LONGEST_S:
        raise InputError(f"{value!r} is not a duration above zero and up to 20 days, such as 90, 90s, 5m or 1h30m")
    return seconds


def size_bytes(value: Any) -> int:
    """Return a size in bytes. A bare number is in gigabytes."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?)b?)?", text(value).strip().lower())
    if not match:
        raise InputError(f"{value!r} is not a size, such as 25GB or 500MB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _POWERS[match[2] or "g"])


def shard(value: Any) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})\s*/\s*(\d{1,9})", text(value).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise InputError(f"{value!r} is not I/N with 1 <= I <= N <= {MAX_SHARDS}, such as 2/4")
    return int(match[1]), int(match[2])


def steps(value: Any) -> str:
    typed = text(value).strip().lower()
    if typed not in ("auto", "all") and not (re.fullmatch(r"[0-9]{1,7}", typed) and 2 <= int(typed) <= MAX_STEPS):
        raise InputError(f"{value!r} is not auto, all or a number of steps from 2 to {MAX_STEPS}")
    return typed


def dotted_name(value: Any) -> str:
    typed = text(value).strip().removesuffix("()")
    if not all(word.isidentifier() for word in typed.split(".")):
        raise InputError(f"{value!r} is not the name of a function or module, such as train_step or package.train")
    return typed


def sbatch(value: Any) -> list[str]:
    """Return options of sbatch as NAME or NAME=VALUE, also from a table."""
    typed = [f"{name}={text(each)}" for name, each in value.items()] if isinstance(value, Mapping) else _texts(value)
    options = [each.strip().removeprefix("--") for each in typed]
    for each in options:
        if not re.fullmatch(r"[a-z][a-z-]*(=.+)?", each) or not each.isprintable():
            raise InputError(f"{each!r} is not an option of sbatch, such as mem=64G or account=mine")
    return options


def devices(value: Any) -> tuple[str, ...]:
    names = tuple(name.lower() for name in listed(value))
    for name in names:
        if not re.fullmatch(r"auto|cpu|mps|(cuda|xpu)(:\d+)?", name):
            raise InputError(f"{name!r} is not a device; choose auto, cpu, cuda, cuda:N, mps or xpu")
    if len(names) > 1 and (len(set(names)) < len(names) or not all(":" in name for name in names)):
        raise InputError(f"{value!r} must name different numbered devices, such as cuda:0,cuda:1")
    return names


def hosts(value: Any) -> list[str]:
    """Return the places that a program may send to. Of a URL only the host and port are kept."""
    found = []
    for typed in listed(value):
        for word in [typed] if typed.startswith("/") else typed.split() or [""]:
            try:
                found.append(str(addresses.parse(word)))
            except ValueError:
                raise InputError(
                    f"{word!r} is not HOST, HOST:PORT, the absolute path of a socket or `all`; "
                    "give one such as db.internal:5432"
                ) from None
    return list(dict.fromkeys(found))


def command(value: Any) -> str:
    """Return a shell command. A list has one argument in each item."""
    found = shlex.join(_texts(value)) if isinstance(value, list) else text(value)
    if not found.strip():
        raise InputError("the command is empty")
    return found


def words(value: Any) -> list[str]:
    """Return a list of arguments as it is, and split a text as a shell would."""
    try:
        return _texts(value) if isinstance(value, list) else shlex.split(text(value))
    except ValueError as error:
        raise InputError(f"{value!r} cannot be split into arguments: {error}") from None


def _texts(value: Any) -> list[str]:
    return [text(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _flattened(nested: Mapping[str, Any]) -> dict[str, Any]:
    """Return a table with dotted keys. TOML reads an unquoted `matmul.square = 5` as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, inner in nested.items():
        is_table = isinstance(inner, Mapping)
        flat |= {f"{key}.{rest}": item for rest, item in _flattened(inner).items()} if is_table else {key: inner}
    return flat
