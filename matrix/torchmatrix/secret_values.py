"""Tells from a value itself whether it is a key, or could be a secret. Its name need not say so."""

import functools
import os
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

# A shorter value, such as "1" or "true", would be hidden wherever it occurs by chance.
SHORTEST_SECRET = 8
KNOWN_TOKEN = re.compile(
    r"\b(?:(?:gh[pousr]_|github_pat_|hf_|glpat-|pypi-|sk[-_]|xox[abp]-|AIza)[\w-]{20,}|A[KS]IA[A-Z0-9]{16}\b)", re.A
)
_SHORTEST_KEY, _SHORTEST_RANDOM_PART = 16, 12
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_OF_AWS = re.compile(r"(?=.*[a-z])(?=.*[A-Z]{3})(?=.*\d)[A-Za-z0-9/+]{40}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"(?!.*[^aeiouy]{5})(?![a-f]+$)[a-z]{3,20}", re.I)
_SIZE_OR_TIME = re.compile(r"\d+([xT]\d+)*Z?")
# A number, a version, a date or an IP address; or one word, which messages and code use in their own sense.
_ORDINARY = re.compile(r"[-+\d.,:e ]{1,21}|v?\d+(\.\d+)+[\w.+-]{0,20}|[A-Z]?[a-z]{1,14}")
# They steer the libraries that are measured, or describe the terminal and the account.
_HARMLESS = re.compile(
    r"(PY)?TORCH\w*|(CUDA|CUBLAS|CUDNN|NCCL|TRITON|G?OMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|MALLOC|ATEN|LC)_\w+"
    r"|GLIBC_TUNABLES|LANG(UAGE)?|TERM|TZ|USER|LOGNAME|HOSTNAME"
)


def keys_in(word: str) -> Iterator[str]:
    """Yield the parts of an argument that look random, as a key does and a name does not."""
    if is_path(word.rpartition("=")[2]):
        return
    for part in re.findall(r"[\w-]+" if "://" in word else r"[\w+/-]+=*(?![\w+/-])|[\w+/-]+", word, re.A):
        is_random = any(map(_is_random, re.findall(rf"[A-Za-z0-9]{{{_SHORTEST_RANDOM_PART},}}", part)))
        is_known = KNOWN_TOKEN.search(part) or _UUID.fullmatch(part) or _OF_AWS.fullmatch(part)
        if len(part) >= _SHORTEST_KEY and (is_random or is_known):
            yield part


def _is_random(run: str) -> bool:
    """Return whether too little of some letters and digits is in pieces that could be words."""
    words = (piece for piece in _PIECE.findall(run) if _WORD.fullmatch(piece))
    in_words = sum(len(word) for word in words if 4 * len(re.findall("[aeiouy]", word, re.I)) >= len(word))
    return in_words < (0.5 if len(run) < 20 else 0.7) * len(run) and not _SIZE_OR_TIME.fullmatch(run)


def could_be_secret(name: str, value: str) -> bool:
    """Return whether a variable whose name does not say so may hold a secret."""
    is_ordinary = len(value) < SHORTEST_SECRET or _ORDINARY.fullmatch(value) or _HARMLESS.fullmatch(name)
    return not (is_ordinary or is_path(value))


@functools.cache
def is_path(value: str) -> bool:
    """Return whether it is a place on this machine, or a list of them. A key may begin with a slash too."""

    def is_one(path: str) -> bool:
        top = os.sep + path.split(os.sep)[1] if os.path.isabs(path) else path
        return os.path.exists(os.path.expanduser(top))

    return any(map(is_one, value.split(os.pathsep))) and "://" not in value and not re.search(r"[=@]", value)


def parts_of(value: str) -> Iterator[str]:
    """Yield what is printed of a value by itself: a key, a line, or the path of an address, as in an HTTP error."""
    yield from (key for word in value.split() for key in keys_in(word))
    yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST_KEY)
    if re.fullmatch(r"https?://[\w.:@%-]+/\S+", value) and len(path := urlsplit(value).path) >= _SHORTEST_KEY:
        yield path
