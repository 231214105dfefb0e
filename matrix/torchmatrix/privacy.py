"""Keeps home paths and credentials out of whatever a user may forward."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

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
_NAMES = {"id", "case", "column", "base", "part", "name", "good", "bad", "version", "between", "probed", "candidates"}
_NAMES |= {"function", "tags", "sum_of", "device", "spec", "specs", "torch", "log", "target", "created"}
_PLAIN_WORD = re.compile(r"[a-z_.]+|[\d.]+")


def is_secret(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


def scrubber(hide_home: bool = True, hide_words: bool = True) -> Callable[[str], str]:
    """Return a function that hides this user's home, the secrets in this environment and the logins in addresses.

    Without `hide_words`, a value that is a plain word, as in CACHE_KEY=baseline, is not taken for a secret.
    """
    secrets = [value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST_SECRET]
    secrets = [secret for secret in secrets if hide_words or not _PLAIN_WORD.fullmatch(secret)]
    home = str(Path.home())
    home_pattern = re.compile(rf"(?<![\w.-]){re.escape(home)}(?![\w-])") if hide_home and len(home) > 1 else None

    def clean(text: str) -> str:
        text = text.encode(errors="backslashreplace").decode()  # a lone surrogate cannot be stored
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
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
    text, name = (functools.cache(scrubber(hide_words=hide)) for hide in (True, False))

    def walk(node: Any, clean: Callable[[str], str]) -> Any:
        if isinstance(node, str):
            return clean(node)
        if isinstance(node, Struct):
            fields = (field for field in node.__struct_fields__ if field not in _OUR_WORDS)
            return replace(node, **{f: walk(getattr(node, f), name if f in _NAMES else text) for f in fields})
        if isinstance(node, dict):
            return {name(key): walk(item, clean) for key, item in node.items()}
        if isinstance(node, list | tuple) and node and not isinstance(node[0], float):
            return tuple(walk(item, clean) for item in node)
        return node

    scrubbed_value: T = walk(value, text)
    return scrubbed_value
