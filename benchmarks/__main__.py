"""Runs the named benchmarks, or all of them, and prints their figures. Keep the machine otherwise idle."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import (
    fixing,
    gpu,
    late,
    layers,
    mutation,
    peers,
    public,
    signing_off,
    simulated,
    speed,
    suites,
    sweeps,
    verdicts,
)
from torchmatrix.measure.gpus import visible_gpus

BENCHMARKS = {
    "peers": peers.peers,
    "accuracy": verdicts.accuracy,
    "busy": verdicts.busy,
    "threads": verdicts.threads,
    "uneven": verdicts.uneven,
    "programs": verdicts.programs,
    "layers": layers.on_the_cpu,
    "start-up": speed.start_up,
    "overhead": speed.overhead,
    "hooks": speed.hooks,
    "answers": speed.answers,
    "suite": speed.suite,
    "tests": suites.tests,
    "sweep": sweeps.two_releases,
    "sweep-itself": sweeps.itself,
    "sweep-plain": sweeps.plain,
    "evidence": simulated.evidence,
    "gate": simulated.gate,
    "bisection": simulated.bisection,
}
ON_A_GPU = {"gpu": gpu.gpu, "sign-off-gpu": gpu.sign_off, "trainer": gpu.trainer}
ON_A_GPU |= {"layers-gpu": layers.on_a_gpu, "llama": layers.llama}
BENCHMARKS |= ON_A_GPU if visible_gpus() else {}
ON_PUBLIC = {
    "sign-off": (public.PROGRAMS, public.public),
    "results": (public.AS_TRAINED, partial(public.public, results_alone=True)),
    "itself": (public.PROGRAMS, signing_off.against_itself),
    "first-steps": (public.PROGRAMS, signing_off.first_steps),
    "late": (late.TO_THE_END, late.late),
    "fix": (fixing.PROGRAMS, fixing.fixing),
    "mutation": (mutation.PROGRAMS, partial(mutation.mutation, trial=mutation.planted)),
    "unplanted": (mutation.PROGRAMS, partial(mutation.mutation, trial=mutation.unplanted)),
    "remedies": (mutation.PROGRAMS, partial(mutation.mutation, trial=mutation.explained)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s benchmark --", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of cells and simulations")
    parser.add_argument("--public", type=Path, metavar="FOLDER", help="run the public programs there instead")
    parser.add_argument("--for", dest="purpose", choices=ON_PUBLIC, default="sign-off", help="what to do with them")
    options = parser.parse_args()
    known, on_public = ON_PUBLIC[options.purpose] if options.public else (BENCHMARKS, None)
    for name in set(options.names) - set(known):
        parser.error(f"unknown name {name!r}; choose from {', '.join(known)}")
    rows = (row for name in options.names or BENCHMARKS for row in BENCHMARKS[name](options.scale))
    for measure, figure in on_public(options.public, options.names) if on_public else rows:
        print(f"{measure:64} {figure}", flush=True)


if __name__ == "__main__":
    main()
