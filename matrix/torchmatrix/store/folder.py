"""Creates, appends to and opens run folders. A kill at any moment leaves one that opens."""

import contextlib
import hashlib
import os
import re
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from torchmatrix.atomic import UNFINISHED, write_atomically
from torchmatrix.errors import InputError, TorchmatrixError
from torchmatrix.model import FORMAT
from torchmatrix.model.findings import Bisection, Explanation
from torchmatrix.model.records import Notice, Record
from torchmatrix.model.results import Results
from torchmatrix.model.run_log import RunLog
from torchmatrix.model.units import listed
from torchmatrix.store.manifest import Manifest
from torchmatrix.store.upgrade import (
    earlier_records,
    upgraded_bisection,
    upgraded_explanation,
    upgraded_log,
    upgraded_results,
)

T = TypeVar("T")

MANIFEST = "run.json"
SAMPLES = "samples.jsonl"
RESULTS = "results.json"
BISECTION = "bisect.json"
EXPLANATION = "explain.json"
AUDIT = "audit.json"
SWEEP = "sweep.json"
FIX = "fix.json"
PATCH = "upgrade.patch"
QUOTES = "quotes.json"
REPORT = "report.html"
ISSUE = "issue.md"
KEPT = "files"
TRACES = "traces"
DATA = (MANIFEST, SAMPLES, RESULTS, BISECTION, EXPLANATION, AUDIT, SWEEP, FIX, QUOTES)
_LOGS = "logs"
_LOCK = ".lock"
_RECORD = msgspec.json.Decoder(Record)


class DamagedFile(InputError):
    """A stored file that is no longer JSON."""


class _Versioned(msgspec.Struct):
    format: int


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def new(cls, out: str | None, job: str) -> "RunFolder":
        """Create a folder: the one asked for, or a new one under reports/."""
        try:
            if out is None:
                return cls(_unused(Path("reports"), f"{datetime.now():%Y-%m-%d-%H%M%S}-{job}"))
            Path(out).expanduser().mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create the run folder {out or 'reports'}: {error.strerror}") from None
        return cls(Path(out).expanduser())

    def require_empty(self) -> None:
        if any(entry.name != _LOCK and not entry.match(f"{MANIFEST}*{UNFINISHED}") for entry in self.path.iterdir()):
            advice = "add --resume to continue it, or choose" if self.has(MANIFEST) else "choose"
            raise InputError(f"{self.path} is not empty and is never overwritten; {advice} another --out")

    def locked(self) -> contextlib.AbstractContextManager[object]:
        """Keep other writers out until the block ends. The lock dies with its process."""
        from filelock import FileLock, Timeout

        try:
            return FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"another torchmatrix is writing to {self.path}") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def log(self, column: str, name: str) -> Path:
        folder = self.path / _LOGS / file_name(column)
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        return (folder / f"{file_name(name)}.log").absolute()

    def trace(self, name: str) -> Path:
        """Return the path for a file that a viewer of torch's opens."""
        with _writing(self.path / TRACES):
            (self.path / TRACES).mkdir(exist_ok=True)
        return (self.path / TRACES / name).absolute()

    def kept_files(self, case: str) -> Path:
        """Return the folder for copies of what a script wrote."""
        return (self.path / KEPT / file_name(case)).absolute()

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.path)

    def write(self, name: str, content: str | bytes | msgspec.Struct) -> None:
        """Write a file whole, or not at all."""
        if isinstance(content, str | bytes):
            data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        else:
            data = msgspec.json.encode(content)
            # Indented, the largest runs' files would be several times the size.
            data = (msgspec.json.format(data, indent=1) if len(data) < 100_000 else data) + b"\n"
        with _writing(self.path / name):
            write_atomically(self.path / name, data)

    def append(self, *records: Record) -> None:
        with _writing(self.path / SAMPLES), open(self.path / SAMPLES, "ab") as samples:
            samples.write(b"".join(msgspec.json.encode(record) + b"\n" for record in records))

    def reopen(self) -> None:
        """Drop a half-written line, before appending again."""
        if self.has(SAMPLES):
            os.truncate(self.path / SAMPLES, (self.path / SAMPLES).read_bytes().rfind(b"\n") + 1)

    def drop_results(self) -> None:
        """Remove results that new rounds outdate. Until the run ends, reports are made from the samples."""
        for name in (RESULTS, SWEEP):
            (self.path / name).unlink(missing_ok=True)

    def drop_run(self) -> None:
        """Remove what an unfinished run has written, so that another can start here."""
        for name in (MANIFEST, SAMPLES):
            (self.path / name).unlink(missing_ok=True)
        for name in (_LOGS, KEPT, TRACES):
            shutil.rmtree(self.path / name, ignore_errors=True)

    def manifest(self) -> Manifest:
        return self.read(MANIFEST, Manifest)

    def results(self) -> Results:
        return upgraded_results(self.read(RESULTS, Results))

    def bisection(self) -> Bisection:
        return upgraded_bisection(self.read(BISECTION, Bisection))

    def explanation(self) -> Explanation:
        return upgraded_explanation(self.read(EXPLANATION, Explanation))

    def run_log(self) -> RunLog:
        return upgraded_log(self.records())

    def records(self) -> list[Record]:
        """Return the stored records. A last line without its end is what a kill leaves, and is passed over."""
        lines = self._bytes(SAMPLES).removeprefix(BOM_UTF8).split(b"\n")[:-1] if self.has(SAMPLES) else []
        records: list[Record] = []
        damaged: list[str] = []
        for number, line in enumerate(lines, 1):
            try:
                records += _decoded(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                damaged += [str(number)] if line.strip() else []
        if damaged:
            records.append(
                Notice(f"{SAMPLES} is damaged at line {listed(damaged)}; the results rest on its other lines.")
            )
        return records

    def read(self, name: str, kind: type[T]) -> T:
        data = self._bytes(name).removeprefix(BOM_UTF8)
        try:
            stored = msgspec.json.decode(data, type=_Versioned).format
            if stored > FORMAT:
                raise InputError(f"{self.path / name} has format {stored}, newer than {FORMAT}; upgrade torchmatrix")
            return msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path / name} was not written by torchmatrix, or was edited: {error}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise DamagedFile(f"{self.path / name} is truncated or damaged: {error}") from None

    def _bytes(self, name: str) -> bytes:
        if not self.path.is_dir():
            raise InputError(f"there is no run folder at {self.path}")
        if not self.has(name):
            raise InputError(f"{self.path} is not a torchmatrix run folder: it has no {name}")
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise InputError(f"cannot read {self.path / name}: {error.strerror}") from None


def _decoded(line: bytes) -> list[Record]:
    try:
        return [_RECORD.decode(line)]
    except msgspec.ValidationError:
        return earlier_records(line)


def reproducer_file(question: str = "") -> str:
    """Return the name of a run's first reproducer, or of a further question's."""
    return f"reproducer_{question}.py" if question else "reproducer.py"


def file_name(text: str) -> str:
    """Return a name that is safe on any file system, and different for different texts."""
    safe = re.sub(r"[^A-Za-z0-9._+-]+", "_", text).strip("._-")[:80]
    return safe if safe and safe == text else f"{safe}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def _unused(parent: Path, name: str) -> Path:
    parent.mkdir(exist_ok=True)
    number = 1
    while True:
        path = parent / (name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(FileExistsError):
            path.mkdir()
            return path
        number += 1


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TorchmatrixError(f"cannot write {path}: {error.strerror}; make room, then use --resume") from None
