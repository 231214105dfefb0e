"""What is compared: columns, and the environments that they run in."""

from typing import Literal

from msgspec import Struct

Source = Literal["index", "pytorch", "nightly", "wheel", "conda"]


class OwnIndex(Struct, frozen=True, kw_only=True, order=True):
    """An index that a project or a lock names."""

    name: str  # by which its login is looked up
    url: str
    package: str = ""  # comes from it and from no other; without one, it is asked first for every package


class PipOptions(Struct, frozen=True, kw_only=True):
    """What requirements files say of where packages come from, besides their indexes."""

    links: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()  # hosts
    is_closed: bool = False  # the user's packages come only from the links and the recipe's indexes


class Recipe(Struct, frozen=True, kw_only=True):
    """Everything that decides an environment's contents. Equal recipes share one environment."""

    source: Source
    torch: str  # the exact version, with its local part if it has one
    python: str  # "3.11"
    requirements: tuple[str, ...] = ()  # everything asked for besides torch
    origin: str = ""  # a wheel's path, or an index's address without credentials
    digest: str = ""  # of a local wheel
    overrides: tuple[str, ...] = ()  # versions forced even against what torch asks for
    variant: str = ""  # "cpu" or "cuda" on conda-forge, where both builds have the same version
    locked: bool = False  # the requirements are every package, so nothing is resolved
    indexes: tuple[OwnIndex, ...] = ()
    pip: PipOptions | None = None

    @property
    def is_for_cpu(self) -> bool:
        """Whether it is known to have no CUDA. Some platforms' builds on PyTorch's index have no suffix."""
        return self.torch.endswith("+cpu") or self.variant == "cpu" or self.origin.endswith("/cpu")


class Project(Struct, frozen=True, kw_only=True):
    """The user's own code, as one column has it."""

    folder: str
    commit: str = ""  # empty for the working tree
    compared: tuple[str, ...] = ()  # the other columns' commits
    needs: tuple[str, ...] = ()  # the folders of its dependencies that are given by path


class Column(Struct, frozen=True, kw_only=True):
    """A planned column. It has either a recipe or an existing interpreter."""

    id: str
    spec: str  # names this column's torch after --torch
    recipe: Recipe | None = None
    interpreter: str | None = None
    env: dict[str, str] = {}
    threads: int | None = None
    flags: dict[str, bool | str] = {}  # settings under `torch.`, such as "backends.mkldnn.enabled"
    project: Project | None = None
    copy: str = ""  # the root of a private copy of the working folder, with edits, in which it runs


class Environment(Struct, frozen=True, kw_only=True):
    """A ready place to start workers."""

    python: str  # the interpreter's path
    bytecode: str  # a folder for PYTHONPYCACHEPREFIX, so that nothing is written beside anyone's sources
    paths: tuple[str, ...] = ()  # where the project is imported from
    variables: dict[str, str] = {}


class ColumnInfo(Struct, frozen=True, kw_only=True):
    """A column as its worker found it."""

    id: str
    torch: str = ""  # the public version, "2.4.0"
    python: str = ""
    spec: str = ""
    status: Literal["ok", "failed"] = "ok"
    message: str = ""
    log: str = ""  # relative to the run folder
    build: str = ""  # torch.__version__, "2.4.0+cu121"
    commit: str = ""
    device: str = ""
    cpu: str = ""
    gpu: str = ""
    threads: int | None = None
    libraries: dict[str, str] = {}  # CUDA, cuBLAS, cuDNN, MKL, oneDNN, compiler...
    defaults: dict[str, str] = {}  # TF32 and other settings that change speed
    packages: dict[str, str] = {}  # every installed distribution, by normalized name
    env: dict[str, str] = {}  # allow-listed variables, and the column's own
