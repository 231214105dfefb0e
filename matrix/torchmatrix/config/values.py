"""Values as people type them, on the command line or in a file."""

import math
import re
import shlex

from torchmatrix.errors import InputError

MAX_SHARDS = 1000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= {f"{unit}s": seconds for unit, seconds in _SECONDS.items() if len(unit) > 2}
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
# Waits longer than this overflow the operating system's timers.
_LONGEST_S = 20 * 24 * 3600


def percent(text: str) -> float:
    match = re.fullmatch(rf"({_NUMBER})\s*%?", text.strip())
    if not match or not 0 < float(match[1]) < 10_000:
        raise InputError(f"{text!r} is not a percentage above zero, such as 5 or 2.5%")
    return float(match[1])


def duration_s(text: str) -> float:
    typed = text.strip().lower()
    pieces = [(typed, "s")] if re.fullmatch(_NUMBER, typed) else []
    if re.fullmatch(r"(?:[\d.]+ ?[a-z]+ ?)+", typed):
        pieces = re.findall(r"([\d.]+) ?([a-z]+)", typed)
    known = all(re.fullmatch(_NUMBER, number) and unit in _SECONDS for number, unit in pieces)
    seconds = math.fsum(float(number) * _SECONDS[unit] for number, unit in pieces) if known else 0
    if not 0 < seconds <= _LONGEST_S:
        raise InputError(f"{text!r} is not a duration above zero and up to 20 days, such as 90, 90s, 5m or 1h30m")
    return seconds


def size_bytes(text: str) -> int:
    """A bare number is in gigabytes."""
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([kmgt])(i?)b?)?", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a size, such as 25GB or 500MB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _POWERS[match[2] or "g"])


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text.strip()) or int(text) < 1:
        raise InputError(f"{text!r} is not a whole number from 1")
    return int(text)


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})\s*/\s*(\d{1,9})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise InputError(f"{text!r} is not I/N with 1 <= I <= N <= {MAX_SHARDS}, such as 2/4")
    return int(match[1]), int(match[2])


def devices(text: str) -> tuple[str, ...]:
    names = tuple(name.strip().lower() for name in text.split(","))
    for name in names:
        if not re.fullmatch(r"auto|cpu|mps|(cuda|xpu)(:\d+)?", name):
            raise InputError(f"{name!r} is not a device; choose auto, cpu, cuda, cuda:N, mps or xpu")
    if len(names) > 1 and (len(set(names)) < len(names) or not all(":" in name for name in names)):
        raise InputError(f"{text!r} must name different numbered devices, such as cuda:0,cuda:1")
    return names


def words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise InputError(f"{text!r} cannot be split into arguments: {error}") from None
