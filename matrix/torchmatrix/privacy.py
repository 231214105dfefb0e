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

from torchmatrix.secret_values import KNOWN_TOKEN, SHORTEST_SECRET, could_be_secret, is_path, parts_of
from torchmatrix.typed_secrets import Secret, keys_among, named, says_secret, secrets_in, secrets_of_command

T = TypeVar("T")

HIDDEN = "***"
_SECRET_NAME = re.compile(r"(^|_)(\w*TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|API_?KEY|ACCESS_KEY|KEY)($|_)", re.I)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+@")
_URL_SECRET = re.compile(r"([?&](?:\w*token|\w*key|password|sig\w*)=)[^&\s'\"]+", re.I)
_PASSWORD, _SHORTEST_PASSWORD = re.compile(r"PASS|PWD|SECRET", re.I), 4
_A_KEYS_NAME = re.compile(r"KEY", re.I)  # which is often a field's, or a cache's
_A_SWITCH = re.compile(r"true|false|none|null|\d{1,4}", re.I)
_INHERITED = "$"  # the name under which an argument is noted that a variable holds too
_TELLING_START = 20  # characters of a longer secret
# Fields that hold a word of ours, and fields by which one record refers to another.
_OUR_WORDS = {"kind", "status", "verdict", "output", "against", "job", "bound", "outcome", "sought", "effect", "loader"}
_OUR_WORDS |= {"question", "reproducer_for", "phase", "trips", "blocks", "unit", "only", "fail_on"}
_NAMES = {"id", "case", "column", "base", "part", "name", "good", "bad", "version", "between", "probed", "candidates"}
_NAMES |= {"function", "tags", "sum_of", "device", "spec", "specs", "torch", "log", "target", "created"}
_NAMES |= {"cases", "build", "commit", "packages", "libraries", "env", "file"}
_FOR_THE_CODE = ("args", "statement", "setup", "load")  # settings that only the user's code reads
_PLAIN_WORD = re.compile(r"[a-z_.]+|[\d.]+")


_typed: set[Secret] = set()
_subjects: set[str] = set()  # the other texts in the settings: targets, releases, commits and varied values


def remember_secrets(settings: Any) -> None:
    """Find the secrets in a command's settings, so that they are hidden from now on wherever they turn up."""
    _typed.update(_secrets_of(settings))
    for field, words in _texts_of(settings):
        if field not in _FOR_THE_CODE:
            _subjects.update(words)
    inherited = [text for text, _ in _inherited(only_named=False) if not _PLAIN_WORD.fullmatch(text)]
    for field, words in _texts_of(settings):
        if field == "load":
            _typed.update(found for command in words for found in secrets_of_command(command))
        if field in _FOR_THE_CODE:
            _typed.update(keys_among(words))
            _typed.update(Secret(_INHERITED, text) for text in inherited if any(text in word for word in words))
        elif field == "vary":
            _typed.update(keys_among([word for word in words if word.startswith("env.")]))


def _texts_of(node: Any, field: str = "") -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(node, Struct):
        yield from (found for each in node.__struct_fields__ for found in _texts_of(getattr(node, each), each))
    elif isinstance(node, dict | tuple):
        items = tuple(node.values() if isinstance(node, dict) else node)
        yield field, tuple(item for item in items if isinstance(item, str))
        yield from (found for item in items if not isinstance(item, str) for found in _texts_of(item, field))
    elif isinstance(node, str):
        yield field, (node,)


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
    short = [(name, value) for name, value in _typed if name and len(value) < SHORTEST_SECRET]
    names, values = ("|".join(map(re.escape, each)) for each in zip(*short, strict=True)) if short else ("", "")
    names = re.sub(r"\\-|_", "[-_]", names)
    return re.compile(rf"((?:{names})\W{{1,6}}?(?:[^\s,]+,)*?)(?:{values})(?!\w)", re.I) if short else None


def is_secret(variable: str) -> bool:
    return _SECRET_NAME.search(variable) is not None


@functools.cache
def _secrets_of_variable(name: str, value: str) -> tuple[bool, list[str]]:
    """Return whether its name says that it is secret, and the texts that give away a value that could be."""
    is_named = (is_secret(name) or says_secret(name)) and not _A_SWITCH.fullmatch(value)
    is_named &= len(value) >= (_SHORTEST_PASSWORD if _PASSWORD.search(name) else SHORTEST_SECRET)
    if not (is_named or could_be_secret(name, value)) or (os.sep in value and is_path(value)):
        return False, []
    inner = (found.value for found in secrets_in([value]) if len(found.value) >= SHORTEST_SECRET)
    return is_named, [*_forms(value), *parts_of(value), *inner]


def _inherited(only_named: bool) -> Iterator[tuple[str, str]]:
    """Yield each text that gives a variable's value away, with the name. What the run is about is no secret."""
    subjects = "\0".join([*_subjects, os.environ.get("PWD", "")])
    for name, value in sorted(os.environ.items()):
        is_named, texts = _secrets_of_variable(name, value)
        yield from ((text, name) for text in texts if is_named or not (only_named or text in subjects))


def scrubber(hide_home: bool = True, hide_words: bool = True, of_names: bool = False) -> Callable[[str], str]:
    """Return a function that hides this user's home, the typed secrets, inherited values and logins.

    Without `hide_words`, a value that is a plain word, as in CACHE_KEY=baseline, is not taken for a secret.
    Names and settings must stay the same in another shell, so there only a variable with a telling name counts.
    """
    secrets = {form: HIDDEN for _, value in _typed if len(value) >= SHORTEST_SECRET for form in _forms(value)}
    for text, name in _inherited(only_named=of_names):
        is_word = len(text) < SHORTEST_SECRET or _PLAIN_WORD.fullmatch(text)
        if hide_words or not (is_word and (of_names or _A_KEYS_NAME.search(name))):
            secrets[text] = HIDDEN if of_names else f"${name}"
    longest_first, short = sorted(secrets, key=len, reverse=True), _short_secrets()
    home = str(Path.home())
    home_pattern = re.compile(rf"(?<![\w.-]){re.escape(home)}(?![\w-])") if hide_home and len(home) > 1 else None

    def clean(text: str) -> str:
        for secret in longest_first:
            text = _replaced(text, secret, secrets[secret]) if secret[:_TELLING_START] in text else text
        text = text.encode(errors="backslashreplace").decode()  # a lone surrogate cannot be stored
        while short and short.search(text):
            text = short.sub(rf"\1{HIDDEN}", text)
        text = _URL_SECRET.sub(rf"\1{HIDDEN}", _URL_LOGIN.sub(f"{HIDDEN}@", text))
        text = KNOWN_TOKEN.sub(HIDDEN, text)
        return home_pattern.sub("~", text) if home_pattern else text

    return clean


def _replaced(text: str, secret: str, marker: str) -> str:
    """Replace a secret: a short one only as a word, and a long one also where a line was cut in the middle of it."""
    if len(secret) < SHORTEST_SECRET:
        return re.sub(rf"(?<![\w.]){re.escape(secret)}(?!\w)", lambda _: marker, text)
    start = re.escape(secret[:_TELLING_START])
    text = text.replace(secret, marker)
    return re.sub(rf"{start}.*", lambda rest: marker if secret.startswith(rest[0]) else rest[0], text)


def scrub(text: str) -> str:
    return scrubber()(text)


def scrub_source(code: str) -> str:
    """Hide in a user's code what `scrub` does, and the strings that it gives to names such as `password`."""
    for _, value in secrets_in([code]):
        code = re.sub(rf"""(?<=["' ]){re.escape(value)}(?=["'])""", HIDDEN, code)
    return scrub(code)


def without_secrets(text: str) -> str:
    """Hide secrets but not paths, for the user's own terminal."""
    return scrubber(hide_home=False)(text)


def scrubbed(value: T) -> T:
    """Return a copy of a struct with the users' text in it scrubbed. Our own words stay, and so do plain names."""
    return _cleaned(value, scrubber(), scrubber(hide_words=False, of_names=True))


def without_typed_secrets(value: T) -> T:
    """Return a copy of settings or columns that can be stored, and that can be used again if it hides nothing."""
    clean = scrubber(hide_home=False, hide_words=False, of_names=True)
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
        if not (isinstance(under, str) and isinstance(item, str)):
            return False
        return (under.lstrip("-").rpartition(".")[2], item) in _typed or (_INHERITED, item) in _typed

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
