"""Keeps home paths and credentials out of whatever a user may forward."""

import functools
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from torchmatrix.typed_secrets import Secret, named, secrets_in

T = TypeVar("T")

HIDDEN = "***"
_SECRET_NAME = re.compile(r"(^|_)(\w*TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|API_?KEY|ACCESS_KEY|KEY)($|_)", re.I)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_URL_SECRET = re.compile(r"([?&](?:\w*token|\w*key|password|sig\w*)=)[^&\s'\"]+", re.I)
_KNOWN_TOKEN = re.compile(r"\b(?:gh[pousr]_|github_pat_|hf_|glpat-|pypi-|sk-)[A-Za-z0-9_-]{20,}")
# A shorter value, such as "1" or "true", would be hidden wherever it occurs by chance.
_SHORTEST_SECRET = 8
# Fields that hold a word of ours, and fields by which one record refers to another.
_OUR_WORDS = {"kind", "status", "verdict", "output", "against", "job", "bound", "outcome", "sought", "effect", "loader"}
_OUR_WORDS |= {"question", "reproducer_for", "phase", "trips", "blocks", "unit", "only", "fail_on"}
_NAMES = {"id", "case", "column", "base", "part", "name", "good", "bad", "version", "between", "probed", "candidates"}
_NAMES |= {"function", "tags", "sum_of", "device", "spec", "specs", "torch", "log", "target", "created"}
_PLAIN_WORD = re.compile(r"[a-z_.]+|[\d.]+")


_typed: set[Secret] = set()


def remember_secrets(settings: Any) -> None:
    """Find the secrets in a command's settings, so that they are hidden from now on wherever they turn up."""
    _typed.update(_secrets_of(settings))


def _secrets_of(node: Any) -> Iterator[Secret]:
    if isinstance(node, Struct):
        yield from (found for field in node.__struct_fields__ for found in _secrets_of(getattr(node, field)))
    elif isinstance(node, dict):
        for name, value in node.items():
            yield from named(name, value) if isinstance(value, str) else ()
            yield from _secrets_of(value)
    elif isinstance(node, tuple) and not all(isinstance(item, str) for item in node):
        yield from (found for item in node for found in _secrets_of(item))
    elif isinstance(node, tuple | str):
        yield from secrets_in((node,) if isinstance(node, str) else node)


def _forms(secret: str) -> set[str]:
    """Return the ways in which a shell, Python or JSON would write a value."""
    return {
        secret,
        shlex.quote(secret)[1:-1] if "'" in secret else secret,
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
    }


def _short_secrets() -> re.Pattern[str] | None:
    """Return a pattern for the typed secrets that could also occur by chance, which matches only after their names."""
    short = [(name, value) for name, value in _typed if name and len(value) < _SHORTEST_SECRET]
    names, values = ("|".join(map(re.escape, each)) for each in zip(*short, strict=True)) if short else ("", "")
    names = re.sub(r"\\-|_", "[-_]", names)
    return re.compile(rf"((?:{names})\W{{1,6}}?(?:[^\s,]+,)*?)(?:{values})(?!\w)", re.I) if short else None


def is_secret(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


def scrubber(hide_home: bool = True, hide_words: bool = True) -> Callable[[str], str]:
    """Return a function that hides this user's home, the typed secrets, those in this environment, and logins.

    Without `hide_words`, a value that is a plain word, as in CACHE_KEY=baseline, is not taken for a secret.
    """
    secrets = [value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST_SECRET]
    secrets = [secret for secret in secrets if hide_words or not _PLAIN_WORD.fullmatch(secret)]
    secrets += [form for _, value in _typed if len(value) >= _SHORTEST_SECRET for form in _forms(value)]
    secrets.sort(key=len, reverse=True)
    short = _short_secrets()
    home = str(Path.home())
    home_pattern = re.compile(rf"(?<![\w.-]){re.escape(home)}(?![\w-])") if hide_home and len(home) > 1 else None

    def clean(text: str) -> str:
        text = text.encode(errors="backslashreplace").decode()  # a lone surrogate cannot be stored
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        while short and short.search(text):
            text = short.sub(rf"\1{HIDDEN}", text)
        text = _URL_SECRET.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(f"{HIDDEN}@", text))
        text = _KNOWN_TOKEN.sub(HIDDEN, text)
        return home_pattern.sub("~", text) if home_pattern else text

    return clean


def scrub(text: str) -> str:
    return scrubber()(text)


def without_secrets(text: str) -> str:
    """Hide secrets but not paths, for the user's own terminal."""
    return scrubber(hide_home=False)(text)


def scrubbed(value: T) -> T:
    """Return a copy of a struct with the users' text in it scrubbed. Our own words stay, and so do plain names."""
    return _cleaned(value, scrubber(), scrubber(hide_words=False))


def without_typed_secrets(value: T) -> T:
    """Return a copy of settings or columns that can be stored, and that can be used again if it hides nothing."""
    clean = scrubber(hide_home=False, hide_words=False)
    return _cleaned(value, clean, clean)


def lacks_secrets(value: Any) -> bool:
    return HIDDEN in repr(value)


def drop_files_with_secrets(folder: Path) -> None:
    """Remove the copies of a program's files that hold a secret, as its saved arguments may."""
    clean = scrubber(hide_home=False, hide_words=False)
    for path in filter(Path.is_file, folder.rglob("*")):
        if clean(text := path.read_text("latin-1")) != text:
            path.unlink()


def _cleaned(value: T, clean_text: Callable[[str], str], clean_name: Callable[[str], str]) -> T:
    text, name = functools.cache(clean_text), functools.cache(clean_name)

    def is_typed(under: Any, item: Any) -> bool:
        return (
            isinstance(under, str) and isinstance(item, str) and (under.lstrip("-").rpartition(".")[2], item) in _typed
        )

    def walk(node: Any, clean: Callable[[str], str]) -> Any:
        if isinstance(node, str):
            return clean(node)
        if isinstance(node, Struct):
            fields = (field for field in node.__struct_fields__ if field not in _OUR_WORDS)
            return replace(node, **{f: walk(getattr(node, f), name if f in _NAMES else text) for f in fields})
        if isinstance(node, dict):
            return {name(key): HIDDEN if is_typed(key, item) else walk(item, clean) for key, item in node.items()}
        if isinstance(node, list | tuple) and node and not isinstance(node[0], float):
            before = ("", *node)
            return tuple(HIDDEN if is_typed(before[at], item) else walk(item, clean) for at, item in enumerate(node))
        return node

    scrubbed_value: T = walk(value, text)
    return scrubbed_value


def scrubbed_data(value: Any) -> Any:
    """Return a copy of plain data, as JSON has it, with its text scrubbed. Keys stay."""
    clean = functools.cache(scrubber(hide_words=False))

    def walk(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: walk(item) for key, item in node.items()}
        return (
            [walk(item) for item in node] if isinstance(node, list) else clean(node) if isinstance(node, str) else node
        )

    return walk(value)
