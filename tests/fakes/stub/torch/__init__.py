"""Just enough of torch for a real worker to run without it, with a simulated launch queue for "cuda".

`launch(seconds)` queues work and returns at once, unless the queue is full.
"""

import collections
import contextlib
import os
import time
from types import SimpleNamespace

__version__ = os.environ.get("STUB_VERSION", "2.0.0")
QUEUE_DEPTH = 8
_now, _sleep = time.perf_counter, time.sleep
_queue = collections.deque()
_state = SimpleNamespace(started=False, capturing=False, threads=1)


def spin(seconds):
    until = _now() + seconds
    while _now() < until:
        pass


def _idle_at():
    return max(_now(), _queue[-1]) if _queue else _now()


def launch(seconds):
    _state.started = True
    if len(_queue) >= QUEUE_DEPTH:
        spin(_queue.popleft() - _now())
    _queue.append(_idle_at() + seconds)


def queued():
    return len(_queue)


def _synchronize():
    assert not _state.capturing, "synchronized during a capture"
    spin(_idle_at() - _now())
    _queue.clear()


class device:
    def __init__(self, name):
        self.type, self.index = name.partition(":")[0], None


class Tensor:
    def __init__(self, on="cpu"):
        self.device = device(on)

    def to(self, on):
        _state.started = True
        _synchronize()
        return Tensor(on)

    def cuda(self):
        return Tensor("cuda")

    def copy_(self, other):
        return self

    def __setitem__(self, index, value):
        pass

    def __matmul__(self, other):
        if self.device.type == "cuda" and os.environ.get("STUB_NO_KERNELS") == "1":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return self

    __add__ = __matmul__

    def sum(self):
        return 576

    def numel(self):
        return 10

    def element_size(self):
        return 4


def ones(*shape, device):
    return Tensor(device.type)


def tensor(data):
    return Tensor()


as_tensor = tensor


class _Event:
    def __init__(self, enable_timing):
        pass

    def record(self):
        self.at = _idle_at()

    def elapsed_time(self, end):
        return (end.at - self.at) * 1000


@contextlib.contextmanager
def _capturing(graph):
    _state.capturing = True
    yield
    _state.capturing = False


class Generator:
    def __init__(self, kind):
        pass

    def manual_seed(self, seed):
        return self

    def get_state(self):
        return 0


def manual_seed(seed):
    pass


def initial_seed():
    return 0


def get_rng_state():
    return 0


def set_num_threads(count):
    _state.threads = count


def get_num_threads():
    return _state.threads


class _Module:
    def __call__(self, *arguments):
        return self.forward(*arguments)


class _Optimizer:
    def __init__(self):
        pass

    def step(self):
        pass


dtype = type("dtype", (), {})
nn = SimpleNamespace(Module=_Module)
optim = SimpleNamespace(Optimizer=_Optimizer, SGD=type("SGD", (_Optimizer,), {}))
utils = SimpleNamespace(data=SimpleNamespace(DataLoader=type("DataLoader", (), {}), Dataset=type("Dataset", (), {})))
cuda = SimpleNamespace(
    _lazy_init=lambda: _sleep(float(os.environ.get("STUB_CUDA_START_S", 0))),
    device_count=lambda: 1,
    Event=_Event,
    synchronize=_synchronize,
    empty_cache=_synchronize,
    is_initialized=lambda: _state.started,
    is_current_stream_capturing=lambda: _state.capturing,
    CUDAGraph=type("CUDAGraph", (), {"replay": lambda self, seconds: launch(seconds)}),
    graph=_capturing,
    set_device=lambda index: None,
    get_device_name=lambda chosen: "Simulated GPU",
    get_device_capability=lambda chosen: (9, 0),
    get_arch_list=lambda: ["sm_80", "sm_86"],
    get_rng_state=get_rng_state,
    reset_peak_memory_stats=lambda: None,
    memory_stats_as_nested_dict=lambda: {
        "allocated_bytes": {"all": {"current": 0, "peak": 1 << 20}},
        "reserved_bytes": {"all": {"peak": 2 << 20}},
    },
)
