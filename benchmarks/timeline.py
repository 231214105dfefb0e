"""`python -m benchmarks.timeline run ...` runs that command, and then draws where its wall time went."""

import itertools
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence

_BETWEEN_SAMPLES_S, _WIDTH = 0.05, 60
# The first of these that the controller is in names a sample.
_ACTIVITIES = {
    "libraries in parents": ("generation.py", "preload_if_wanted"),
    "new parents": ("pool.py", "_generation"),
    "environments": ("pool.py", "_built"),
    "describing columns": ("pool.py", "_describe"),
    "first runs": ("inspection.py", "_look"),
    "late code": ("asking.py", "_ask_late"),
    "results": ("result/__init__.py", "gather"),
    "compile": ("compile/__init__.py", "gather"),
    "memory": ("memory/comparing.py", "confirm"),
    "rounds": ("rounds.py", "play_all"),
    "closing parents": ("generation.py", "close"),
    "judging": ("pending.py", "open_cases"),
}
_OTHER = "the controller's own"


def _activity() -> str:
    frames = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    places = [(frame.f_code.co_filename, frame.f_code.co_name) for frame, _ in frames]
    for name, (file, function) in _ACTIVITIES.items():
        if any(each == function and path.endswith(file) for path, each in places):
            return name
    return _OTHER


def _draw(samples: Sequence[tuple[str, float]]) -> None:
    spent: Counter[str] = Counter()
    spans = [(name, sum(s for _, s in group)) for name, group in itertools.groupby(samples, lambda each: each[0])]
    for name, seconds in spans:
        spent[name] += seconds  # type: ignore[assignment]
    print("In order:", "; ".join(f"{name} {seconds:.1f}" for name, seconds in spans if seconds > 0.5))
    for name, seconds in spent.most_common():
        print(f"{name:22} {seconds:6.1f} s  {'#' * round(_WIDTH * seconds / spent.total())}")
    print(f"{'all':22} {spent.total():6.1f} s")


def main() -> None:
    samples: list[tuple[str, float]] = []

    def sample() -> None:
        while True:
            began = time.monotonic()
            time.sleep(_BETWEEN_SAMPLES_S)
            samples.append((_activity(), time.monotonic() - began))

    threading.Thread(target=sample, daemon=True).start()
    from torchmatrix import cli

    try:
        cli.main()
    finally:
        _draw(samples[:])


if __name__ == "__main__":
    main()
