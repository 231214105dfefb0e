"""Writes a file or a folder whole, or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

UNFINISHED = ".partial"  # ends the name of what a kill may leave beside the file


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}{UNFINISHED}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def draft_of(folder: Path) -> Iterator[Path]:
    """Give a path to fill, which then becomes the folder. Whatever is put beside that path is removed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        yield (draft := Path(scratch, "draft"))
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():  # otherwise another run has made the same folder first
                raise
