"""Keeps home paths and credentials out of whatever a user may forward."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

HIDDEN = "***"
_SECRET_NAME = re.compile(r"(^|_)(\w*TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|API_?KEY|ACCESS_KEY|KEY)($|_)", re.I)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_URL_SECRET = re.compile(r"([?&](?:\w*token|\w*key|password|sig\w*)=)[^&\s'\"]+", re.I)
_KNOWN_TOKEN = re.compile(r"\b(?:gh[pousr]_|github_pat_|hf_|glpat-|pypi-|sk-)[A-Za-z0-9_-]{20,}")
# A shorter value, such as "1" or "true", would be hidden wherever it occurs by chance.
_SHORTEST_SECRET = 8


def is_secret(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


def scrubber(hide_home: bool = True) -> Callable[[str], str]:
    """Return a function that hides this user's home, the secrets in this environment and the logins in addresses."""
    secrets = [value for name, value in os.environ.items() if is_secret(name) and len(value) >= _SHORTEST_SECRET]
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
    """Return a copy of a struct with every string in it scrubbed."""
    clean = scrubber()
    seen: dict[str, str] = {}

    def walk(node: Any) -> Any:
        if isinstance(node, str):
            if node not in seen:
                seen[node] = clean(node)
            return seen[node]
        if isinstance(node, dict):
            return {walk(key): walk(item) for key, item in node.items()}
        if isinstance(node, list | tuple) and node and not isinstance(node[0], float):
            return [walk(item) for item in node]
        return node

    return msgspec.convert(walk(msgspec.to_builtins(value)), type(value))
