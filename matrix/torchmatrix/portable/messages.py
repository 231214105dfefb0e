"""The messages between the controller and its workers. Each gets exactly one reply.

A parent gets `Start`, then `Fork` and `Reap`. A child gets a `Task`, that task's turns, and perhaps another task.
In place of any reply, it may send `Skipped` or `Failure`. A task's last reply also has `sources`: the digests of
the user's files that it loaded, `turned_off`: what was kept from publishing, and the fields of `Guarded`.
"""

from __future__ import annotations

from typing import Any, Dict, Literal, Tuple, TypedDict, Union

from torchmatrix.portable.served import LoadOrder, Served
from torchmatrix.portable.stopping import StopRule
from torchmatrix.portable.tests import Step, TestsOrder

Place = Tuple[str, int, str]  # a file of the user's, a line, and its code
# What a program printed, when, from which file and line, whether in a library's words, and whether in a fixed order.
Line = Tuple[str, float, str, int, bool, bool]


class Start(TypedDict):
    timed: bool  # whether the import of torch is being measured


class Started(TypedDict):
    import_s: float
    error: str


class Preload(TypedDict):
    """Import a part of torch that every child would. The reply is `Started`."""

    do: Literal["preload"]


class Fork(TypedDict):
    """The child's socket and the file for its output are attached."""

    do: Literal["fork"]
    fresh: bool  # a new interpreter, which has not imported torch


class Forked(TypedDict):
    process: tuple[int, int, int | None]  # a signals.Process
    scratch: str


class Reap(TypedDict):
    do: Literal["reap"]
    pid: int


class Refusal(TypedDict):
    """Something that a program was not allowed to send."""

    address: str  # as --allow-network takes it
    what: str  # such as "a POST"
    file: str  # empty where the user's line is not known
    line: int


class Guarded(TypedDict, total=False):
    refused: list[Refusal]
    unguarded: str  # why the kernel could refuse nothing


class Reaped(TypedDict):
    status: int
    refused: list[Refusal]


class Protection(TypedDict):
    """What a task's code may do outside its process."""

    writable: list[str]  # besides its scratch folder, the devices and the caches of downloads
    may_publish: bool
    network: list[str]  # where it may send
    is_built_in: bool  # the code is ours, and writes only to its scratch folder


class ElementsOrder(TypedDict):
    folder: str
    writes: bool


class LateOrder(TypedDict, total=False):
    """What `worker/late` is to do in a program's process."""

    covers: bool  # note which lines run
    passes: int  # cut long loops short after so many; with 0 they run whole
    whole: int  # a loop that trains nothing runs whole if it is no longer
    limit_s: float
    seed: int
    folder: str  # wait at the end, and offer the saved files there
    weights: str  # the baseline's `folder`, where it leaves the weights that it evaluates
    planted: list[str]  # start from these files of an earlier run
    planted_from: str  # the folder in which that run offered them


class Task(TypedDict, total=False):
    """What a child is to do. Those who ask fill in `do` and its options; the column and the case are added for them."""

    do: str  # a key of worker.serving.child.TASKS
    log: str  # set by the child: a path at which it can read its own output
    core: int | None  # on which its turns begin
    reused: bool  # other cases use the same process. The last reply then has `left_changes`
    # The column
    column: str
    device: str
    threads: int | None
    flags: dict[str, bool | str]
    # The case
    loader: str
    case: str
    file: str
    function: str
    typed: str
    args: tuple[str, ...]
    nproc: int | None
    starts_ranks: bool
    protection: Protection
    # Options
    phased: bool
    unsynchronized: bool
    watch: dict[str, Any]  # the options of each module of worker.watchers that is wanted
    watch_s: float  # repeat a steady call for this long
    elements: ElementsOrder
    exchange: str  # a folder through which columns pass tensors
    watch_transfers: bool
    calls: int
    trace: str
    group: str  # of settings, to be read
    functions: list[str]  # whose signatures are to be read, each as `module:name`
    names: list[str]  # of torch's, with dots, to be looked up
    code: str  # a short script, to be run
    tests: TestsOrder
    # A program's options
    boundary: str  # what ends a step, named as in `names`
    surveys: bool  # note every place that may be the boundary, and take no turns
    imports_first: bool  # make the imports that it begins with, before it waits for its first turn
    times_cuda_start_apart: bool  # with the imports
    by_steps: bool  # take turns only at steps
    stop_rule: StopRule
    clock_rate: int  # the least factor by which its clocks run fast
    keep_printed: bool
    late: LateOrder
    load: LoadOrder
    keep_files: str  # the folder for copies of what it wrote


class Skipped(TypedDict):
    skip: str


class Failure(Guarded, total=False):
    error: str
    advice: str  # ours, where the error comes from a refused write
    type: str
    module: str | None  # the one that could not be found
    place: Place | None  # the innermost of the user's own
    functions: list[str]  # that the user's line names, and those below it; each as `module:name`
    frames: list[tuple[str, int | None, str]]  # file, line and function
    traceback: str
    turned_off: list[str]
    loads_dynamo: bool
    process: int  # filled in by the controller, where the program has several
    is_lost: bool  # this and the next two are filled in by the controller, for a process that sent no reply
    passes: dict[str, Passes]
    steps_done: int
    steps_s: list[float]  # this and more of a ScriptRan or a Check, as far as the task came


class Ready(TypedDict):
    """A case is set up, and waits for its first turn."""

    is_sequence: bool


class BurstTurn(TypedDict, total=False):
    loops: int
    lead_in: int  # untimed calls before them
    phased: bool


class Timed(TypedDict, total=False):
    """One burst, as seconds a call, or one step of a sequence."""

    seconds: float
    returned_s: float
    phases_s: dict[str, float]
    has_phases: bool
    work: float | None


class Finish(TypedDict):
    finish: Literal[True]


class Finished(TypedDict):
    pass


class LoadTurn(TypedDict):
    """In a sweep: forget the last statement, set this one up, and call it once."""

    code: tuple[str, ...]  # the set-up and the statement
    check: bool


class Loaded(TypedDict, total=False):
    raised: str  # the statement's error, which the process outlives
    leaves: list[Summary]  # of its output, where that was asked for and is not random


class SweepTurn(TypedDict):
    """In a sweep: one burst of the statement, of about this length. The reply is `Timed`."""

    burst_s: float


class StepsTurn(TypedDict):
    steps: int


class StepsTaken(TypedDict, total=False):
    steps: list[Timed]
    done: bool
    has_phases: bool


class ScriptTurn(TypedDict, total=False):
    """Without either limit, the script runs to its end."""

    for_s: float
    until: int  # the number of a tick: a step, or a reading of its clocks
    fewest_in_threads: int  # ticks in a turn that another thread than the main one ends
    stop: bool
    stop_rule: StopRule  # of a survey, in place of its task's
    orders: dict[str, Any]  # for its watchers
    # Where the program has several processes
    each: dict[str, dict[str, Any] | None]  # by name: its own orders, or None to hold it
    may_idle: bool  # the turn also ends when none of them can go on
    name: str  # in the first turn of one that the program has started


class Region(TypedDict):
    """One of a script's own timers."""

    file: str
    start_line: int
    end_line: int
    callers: tuple[int, ...]
    label: str  # what a loop around it was at; empty for all its passes together
    steps_s: list[float]
    sum_s: float
    count: int
    repeated: bool  # by timeit, or until a deadline: the count follows from the speed
    previous_line: int  # of the reading before its start
    starts_cuda: bool
    source: str  # filled in by the controller


class Transfers(TypedDict):
    """One line's copies to the device, or its calls of `empty_cache()`."""

    kind: str
    file: str
    line: int
    count: int
    seconds: float
    size_bytes: int


class ProfileRow(TypedDict):
    seconds: float
    calls: float
    longest_s: float
    shapes: str
    inside: str  # the outermost operator around it
    caller: str  # the nearest


class RecordedCall(TypedDict):
    """A call of torch's public API, with the code that makes it again."""

    operator: str
    inputs: str
    set_up: list[str]
    call: str
    contexts: list[str]
    backward: str  # from the call's result, `y`
    settings: dict[str, tuple[bool | int, bool | int]]  # as they were at the call, and before the case began
    seconds: float  # this and `count` are for one call or step of the case
    count: float
    module: str
    file: str  # this and the next say where the user's code first makes it
    line: int


# Rows by table (`operators`, `kernels`, `python`, `modules`, `areas`, `lines` or `calls`) and by name.
Tables = Dict[str, Dict[str, ProfileRow]]


class Profile(TypedDict, total=False):
    turns: list[Tables]  # each for one call or step
    recorded: dict[str, RecordedCall]


class Passes(TypedDict):
    """How a program passed one place that may end its step. Times are since its start."""

    stamps_s: list[float]
    count: int
    last_s: float
    calls_model: bool


class ScriptRan(TypedDict, total=False):
    """A turn's end has `ticks`; the script's end has the rest."""

    ticks: int
    done: bool
    stopped: bool
    overlapped: bool  # filled in by the controller: it started side by side with other columns
    seconds: float
    import_s: float
    before_turns_s: float | None  # of its own time, which it spent among its first imports
    steps_s: list[float]  # the first runs from the program's start
    passes: dict[str, Passes]
    has_compiled: bool
    compiled_s: float  # the last pass before which Dynamo had compiled something
    shapes: list[list[int]]
    watched: dict[str, Any]
    late: dict[str, Any]
    failed_helpers: list[str]
    left_at: list[int]
    written: list[str]
    printed: list[Line]
    unkept: tuple[int, int]  # the number of further lines, and their checksum
    regions: list[Region]
    transfers: list[Transfers]
    used_device: bool
    rank: int | None
    calls_model: bool
    span_s: tuple[float, float]  # the process's start and end, on the clock that all of the program's share
    own_import_s: float  # in this process
    # Filled in by the controller, where the program has several processes
    name: str  # of the process, in each of the `arrivals`
    started_s: float
    arrivals: list[Any]  # the replies in this turn
    processes: int  # that have called a model


class Summary(TypedDict, total=False):
    """One tensor or plain value of an output, with the fields of model.records.Leaf."""

    path: str
    dtype: str
    shape: list[int]
    digest: str
    scale: float
    nans: int
    infinities: int
    exact: str
    values: list[float]
    text: str


class Check(TypedDict, total=False):
    is_sequence: bool
    has_compiled: bool
    leaves: list[Summary]
    inputs: str
    drew_inputs: bool
    drew: bool
    unreadable: str
    worst: Any  # the first element that differs beyond rounding
    stamps_s: list[float]  # when each call ended
    watched: dict[str, Any]


class DeviceTrial(TypedDict, total=False):
    gpu: str
    capability: list[int]
    architectures: list[str]
    error: str


class Description(TypedDict):
    build: str
    python: str
    commit: str
    cpu: str
    threads: int | None
    libraries: dict[str, str]
    defaults: dict[str, str]
    packages: dict[str, str]
    env: dict[str, str]
    trial: DeviceTrial


class ListedCase(TypedDict, total=False):
    """Fields of model.cases.Case."""

    id: str
    file: str
    source: str
    notes: list[str]
    kind: str
    function: str
    position: int
    is_sequence: bool
    doc: str
    requires: list[str]
    devices: list[str]
    tags: list[str]
    random: bool
    sum_of: list[str]


class Listing(TypedDict):
    cases: list[ListedCase]


Request = Union[Start, Preload, Fork, Reap, Task, BurstTurn, Finish, StepsTurn, ScriptTurn, LoadTurn, SweepTurn]
Reply = Union[
    Started, Forked, Reaped, Skipped, Failure, Ready, Timed, Finished, StepsTaken, ScriptRan, Check,
    Description, Listing, Loaded, Served, Step,
]  # fmt: skip
