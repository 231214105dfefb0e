"""Finds the secrets in what a user has typed: values of options and variables with such names, and logins."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from torchmatrix.secret_values import keys_in

_ALWAYS = re.compile(
    r"(token|secret|password|passwd|passphrase|credentials?|(api|access|secret|private|auth|license)_?key)$"
    r"|(^|_)(key|pass|pwd|pw|auth|authorization|bearer|dsn|webhook(_url)?)$"
)
_OF_A_VOCABULARY = re.compile(r"(^|_)(pad|[eb]os|eot|unk|mask|sep|cls|stop|start|end|max|min|special|per|next)_token$")
# Names of fields end in `key` too: --sort-key length.
_FIELD = re.compile(r"(?<!api)(?<!access)(?<!secret)(?<!private)(?<!auth)(?<!license)_key$|^key$")
_NO_SECRET = re.compile(r"|\d{1,4}|true|false|none|null|\*\*\*|--?[a-z][a-z_-]*", re.I)
_NAME = r"[A-Za-z][\w.-]{0,80}"
_WHOLE_WORD = re.compile(rf"[-+]{{0,2}}({_NAME})=(.*)", re.S)
_ASSIGNED = re.compile(rf"""(?<![\w.-])({_NAME})["'\]]{{0,2}}(?:\s*[=:]\s*(?:"([^"]+)"|'([^']+)')|=([^\s,;&"')]+))""")
_LOGIN = re.compile(r"://(?:[^/\s:@]*:)?([^/\s]+)@")
_BEARER = re.compile(r"\b(Bearer|Basic) ([\w.~+/=-]{8,})")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_OF_A_VERSION = re.compile(r"(rev|revision|commit|sha\d*|hash|checksum|md5|ref)[= ]+$", re.I)


class Secret(NamedTuple):
    name: str  # that it was typed under; empty for a login or a bare key
    value: str


def secrets_in(words: Sequence[str]) -> Iterator[Secret]:
    """Yield the secrets of an option's values, or of a program's arguments."""
    for flag, value in itertools.pairwise(words):
        if re.fullmatch(rf"--?{_NAME}", flag):
            yield from named(flag.lstrip("-"), value)
    for word in words:
        if whole := _WHOLE_WORD.fullmatch(word):
            yield from named(whole[1], whole[2])
            if whole[1].startswith("env."):  # an axis of --vary
                yield from (found for each in whole[2].split(",") for found in named(whole[1], each.strip(' "')))
        for name, *values in _ASSIGNED.findall(word):
            yield from named(name, "".join(values)) if any(values[:2]) or " " not in word else ()
        yield from (Secret("", form) for login in _LOGIN.findall(word) for form in (login, unquote(login)))
        yield from (Secret(*found) for found in _BEARER.findall(word))


def secrets_of_command(command: str) -> Iterator[Secret]:
    """Yield the secrets in a shell command: in its arguments, in HTTP headers, and in a login as curl takes it."""
    words = [word.strip("'\"") for word in _WORD.findall(command)]
    yield from secrets_in(words)
    yield from keys_among(words)
    for flag, word in itertools.pairwise(words):
        name, _, value = (each.strip() for each in word.partition(":"))
        if _NO_SECRET.fullmatch(value) or "$" in value or "***" in value:  # a variable's name, or hidden already
            continue
        if flag in ("-u", "--user", "-a"):
            yield Secret(name, value)
        elif re.fullmatch(_NAME, name) and not _BEARER.match(value):
            yield from named("token" if name.lower() == "cookie" else name, value)


def keys_among(words: Sequence[str]) -> Iterator[Secret]:
    """Yield the arguments that look like keys, apart from those that are given as a commit or a checksum."""
    for before, word in itertools.pairwise(["", *words]):
        for key in keys_in(word):
            if not _OF_A_VERSION.search(f"{before} {word.partition(key)[0]}"):
                yield Secret("", key)


def says_secret(name: str) -> bool:
    return _ALWAYS.search(name.lower()) is not None and not _OF_A_VOCABULARY.search(name.lower())


def named(name: str, value: str) -> Iterator[Secret]:
    last = name.rpartition(".")[2]
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", last).lower()
    is_field = _FIELD.search(plain) and re.fullmatch(r"[a-z_./]{1,15}", value)
    if _ALWAYS.search(plain) and not (_OF_A_VOCABULARY.search(plain) or is_field or _NO_SECRET.fullmatch(value)):
        yield Secret(last, value)
