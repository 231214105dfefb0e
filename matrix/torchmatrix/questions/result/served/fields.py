"""Splits a response into its values: the status, the headers' words, and the leaves or words of its body."""

import contextlib
import json
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from torchmatrix.portable.served import Response
from torchmatrix.questions.result.printed import without_notation

STATUS, HEADER, BODY, BYTES = "status", "header", "body", "bytes"
# They are about the connection or the moment, or follow from the body.
_NO_RESULT = {"date", "server", "connection", "keep-alive", "transfer-encoding", "content-encoding", "content-length"}
_NO_RESULT |= {"etag", "expires", "last-modified", "age", "set-cookie"}
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_WORD = re.compile(rf"({_NUMBER})(?:[mµun]?s|%)?(?![\w.-])|[\w.+-]+|\S", re.I)
_A_NAME = re.compile(r"[A-Za-z_][A-Za-z_-]{0,30}\d{0,2}")  # any other key may be data
_FEW_WORDS = 64  # in a text whose words keep their places, as in a template
_MOST_BYTES = 64 << 20
ANY = "*"


class Number(str):
    """As it was written, since its digits tell how exact it is."""

    @property
    def is_whole(self) -> bool:
        return self.lstrip("+-").isdigit()


class Place(NamedTuple):
    """`field` is shared by the like values of all responses, such as a list's items. `at` tells those apart."""

    field: tuple[str | int, ...]
    at: tuple[str | int, ...] = ()

    def below(self, key: str | int, is_own_field: bool) -> "Place":
        return Place((*self.field, key), self.at) if is_own_field else Place((*self.field, ANY), (*self.at, key))


Fields = dict[Place, str]


def fields(response: Response) -> Fields:
    found: Fields = {Place((STATUS,)): str(response.status)}
    for name, value in response.headers.items():
        if name not in _NO_RESULT:
            found.update(_words(value, Place((HEADER, name))))
    if (text := _text(response)) is None:
        return found | {Place((BYTES,)): response.digest}
    with contextlib.suppress(ValueError, RecursionError):
        return found | dict(_leaves(_parsed(text), Place((BODY,))))
    return found | dict(_words(text, Place((BODY,))))


def name_of(field: tuple[str | int, ...]) -> str:
    """Return a field's name, which is all that is stored of it. It is empty for a whole body."""
    kind, *keys = field
    if kind != BODY:
        return " ".join([str(kind), *map(str, keys[:1])])
    return ".".join(key for key in keys if isinstance(key, str) and key != ANY)


def _text(response: Response) -> str | None:
    if response.body is None:
        return None
    data = response.body.encode("latin-1")
    with contextlib.suppress(zlib.error, UnicodeDecodeError):
        if response.headers.get("content-encoding") in ("gzip", "deflate"):
            data = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data, _MOST_BYTES)
        return None if b"\0" in data else data.decode("utf-8-sig")
    return None


def _parsed(text: str) -> Any:
    """Read JSON, or a stream with JSON in each line or event. Raises ValueError."""
    read = json.JSONDecoder(parse_float=Number, parse_int=Number, parse_constant=Number).decode
    with contextlib.suppress(ValueError):
        return read(text)
    lines = [line.removeprefix("data:").strip() for line in text.splitlines()]
    if not any(line.startswith("{") for line in lines):
        raise ValueError("no JSON")
    return [read(line) if line.startswith("{") else line for line in lines if line]


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _leaves(each, place.below(key, bool(_A_NAME.fullmatch(key))))
    elif isinstance(value, list) and value:
        is_record = len(value) <= _FEW_WORDS and len(set(map(type, value))) > 1 and not isinstance(value[0], dict)
        for at, each in enumerate(value):
            yield from _leaves(each, place.below(at, is_record))
    elif type(value) is str and value.strip():
        yield from _words(value, place)
    else:
        yield place, value if isinstance(value, Number) else json.dumps(value)


def _words(text: str, place: Place) -> Iterator[tuple[Place, str]]:
    words = list(_WORD.finditer(without_notation(text)))
    for at, word in enumerate(words):
        yield place.below(at, len(words) <= _FEW_WORDS), Number(word[1]) if word[1] else word[0]
