"""Writes edited files as a patch, and into the user's folder."""

import contextlib
import difflib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping

from torchmatrix.errors import TorchmatrixError
from torchmatrix.jobs.fix.source.reading import Source

_LINES = re.compile(rb"[^\n]*\n|[^\n]+")


def patch_of(edited: Mapping[Source, bytes], context: int = 3) -> bytes:
    """Return a unified diff. With git's own header, `git apply` would read its paths from the repository's top."""
    return b"".join(line for source, data in edited.items() for line in _diff(source, data, context))


def _diff(source: Source, data: bytes, context: int) -> Iterator[bytes]:
    name = os.fsencode(source.name) + b"\t" * (" " in source.name)  # which tells `patch` where the name ends
    old, new = _LINES.findall(source.data), _LINES.findall(data)
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name, b"b/" + name, n=context):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def apply(edited: Mapping[Source, bytes]) -> None:
    """Replace all of the files, or none. Raises TorchmatrixError."""
    drafts: dict[Source, str] = {}
    done: list[Source] = []
    try:
        for source, data in edited.items():
            if source.path.read_bytes() != source.data:
                raise TorchmatrixError(f"{source.name} was edited in the meantime, so no file was changed")
            descriptor, drafts[source] = tempfile.mkstemp(dir=source.path.parent, prefix=f".{source.path.name}.")
            with open(descriptor, "wb") as draft:
                draft.write(data)
            shutil.copymode(source.path, drafts[source])
        for source, name in drafts.items():
            done.append(source)
            os.replace(name, source.path)
    except BaseException as error:
        for each in (each for each in done if not os.path.exists(drafts[each])):
            each.path.write_bytes(each.data)
        if isinstance(error, OSError):
            raise TorchmatrixError(f"cannot write {source.name}: {error.strerror}. No file was changed") from None
        raise
    finally:
        for name in drafts.values():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name)
