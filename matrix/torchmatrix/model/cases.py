"""A case as the controller knows it, without having run it."""

import os

from msgspec import Struct

from torchmatrix.model.results import Kind
from torchmatrix.portable.names import TEST

SERVER = "server"  # the kind of a program that runs under a load
_MOST_STEPS_UP = 3


class Case(Struct, frozen=True, kw_only=True):
    id: str
    file: str
    function: str = ""  # its name to the loader; empty for a script
    position: int = 0  # among its function's combinations of parameters
    kind: Kind = "steady"  # its timing mode, as far as reading the file tells
    loader: str = "function"  # a module of worker.loaders
    args: tuple[str, ...] = ()  # a program's own, or what else its loader needs
    target: str = ""
    doc: str = ""
    source: str = ""
    digest: str = ""  # of the file, so that a run is never resumed on changed code
    requires: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    random: bool = False
    sum_of: tuple[str, ...] = ()
    fresh: bool = False  # a script that must import torch itself, because it sets variables first
    alone: bool = False  # a script whose copies could get in each other's way, so columns do not take turns
    steps: str = "auto"  # how far a program runs: auto, all or a number
    step: str = ""  # the function that the user named as its step
    nproc: int | None = None  # a program's ranks
    load: str = ""  # the command that sends a server its requests
    starts_ranks: bool = False  # by itself, and so is shown all GPUs from the chosen one on
    own_process: bool = False  # its framework cannot be undone for another case
    notes: tuple[str, ...] = ()

    @property
    def is_test(self) -> bool:
        """Whether it is an ordinary test of pytest's, which runs with its suite and is not timed."""
        return self.kind == TEST

    @property
    def folder(self) -> str:
        """From which its files are named. Tests use the working folder, so that all name one line alike."""
        return os.getcwd() if self.is_test else os.path.dirname(self.file)

    def short_name(self, file: str) -> str:
        """Return a file of the user's by its path from this case's folder."""
        if not os.path.isabs(file):
            return file
        relative = os.path.relpath(file, self.folder)
        return relative if relative.count(os.pardir + os.sep) < _MOST_STEPS_UP else os.path.basename(file)
