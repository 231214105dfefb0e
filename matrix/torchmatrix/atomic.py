"""Writes a file whole, or not at all."""

import os
from pathlib import Path

UNFINISHED = ".partial"  # ends the name of what a kill may leave beside the file


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}{UNFINISHED}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
