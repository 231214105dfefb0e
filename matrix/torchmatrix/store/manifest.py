"""run.json: what a run set out to do. It is written before anything is measured."""

from typing import Literal

from msgspec import Struct

from torchmatrix.config.settings import Settings
from torchmatrix.model import FORMAT
from torchmatrix.model.columns import Column

Job = Literal["run", "bisect", "explain", "fix", "audit", "sweep"]


class Machine(Struct, frozen=True, kw_only=True):
    name: str
    cpu: str
    cores: int
    gpu: str = ""


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    job: Job
    created: str
    version: str
    machine: Machine | None  # None for a shard that has not started
    device: str
    settings: Settings
    columns: tuple[Column, ...]  # for a bisection, all candidates
    any_node: bool = False  # a cluster's shard, which may go on elsewhere
    files: dict[str, str] = {}  # each target file's digest, by its path from the folder that holds them all
    place: tuple[str, ...] = ()  # that folder: its path from the working folder, and a digest of its whole path
