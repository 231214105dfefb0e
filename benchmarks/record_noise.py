"""Rewrites noise.json from same-against-same runs: python -m benchmarks.record_noise RUN..."""

import itertools
import json
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.simulated import NOISE
from torchmatrix.analysis import series
from torchmatrix.model.results import TOTAL
from torchmatrix.store.folder import RunFolder


def main(paths: list[str]) -> None:
    """For each kernel: its generations, each a list of rounds' log ratios (typical, overall)."""
    kernels = defaultdict(list)
    for folder in (RunFolder(Path(path)) for path in paths):
        base, column = (planned.id for planned in folder.manifest().columns)
        for (_, case), rounds in folder.run_log().rounds.items():
            seen = series.observe(rounds, series.part_reading(TOTAL), base, column)
            for _, generation in itertools.groupby(seen, key=lambda observation: observation.parents):
                name = case.partition("name=")[2].partition(",")[0]
                kernels[name].append([[round(o.typical, 4), round(o.overall, 4)] for o in generation])
    NOISE.write_text(json.dumps(kernels, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
