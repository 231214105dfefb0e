"""Words what a program was not allowed to send."""

import shlex
from collections.abc import Callable, Sequence

from torchmatrix.portable.messages import Refusal

_IN_A_FAILURE = 3


def word_refusal(refusal: Refusal, short_name: Callable[[str], str]) -> str:
    where = f", at {short_name(refusal['file'])}:{refusal['line']}" if refusal["file"] else ""
    flag = f"--allow-network {shlex.quote(refusal['address'])}"
    return f"Refused {refusal['what']} to {refusal['address']}{where}. {flag} allows it."


def with_refusals(error: str, refused: Sequence[Refusal], short_name: Callable[[str], str]) -> str:
    """Return an error with the last refusals before it, which may be its cause."""
    said = [word_refusal(each, short_name) for each in refused[-_IN_A_FAILURE:]]
    return " ".join([f"{error.rstrip('.')}.", *said]) if said else error


def word_gap(reason: str) -> str:
    return (
        f"This machine cannot refuse the connections of compiled code and child programs ({reason}). "
        "Only what Python's own sockets send was checked."
    )
