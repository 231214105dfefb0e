"""Invented findings, as full as real ones, for the tests and the size benchmark."""

import math
import random
import statistics

from msgspec.structs import replace

from torchmatrix.model.columns import ColumnInfo
from torchmatrix.model.findings import (
    Audit,
    Bisection,
    CaseBisection,
    Difference,
    Experiment,
    Explanation,
    Finding,
    Findings,
    LineTime,
    ModuleTime,
    Operator,
    Probe,
    Reduced,
    Region,
    Step,
)
from torchmatrix.model.results import (
    CaseInfo,
    Cell,
    Cliff,
    Comparison,
    Memory,
    MemoryChange,
    Part,
    Queue,
    Results,
)
from torchmatrix.questions.results import answered

RELEASES = ["1.13.0", *(f"2.{minor}.{patch}" for minor in range(15) for patch in (0, 1))]
NAMES = ["matmul.square", "indexing.unique_few_ints", "conv.varying_sizes", "optimizers.adam_step", "norm.layer_norm"]
SOURCE = '''@case(params={"n": [256, 1024]})
def square(bench, n):
    """A dense float32 product, as in a linear layer."""
    a = torch.randn(n, n, device=bench.device)
    b = torch.randn(n, n, device=bench.device)
    return lambda: a @ b
'''


def column(version: str, position: int = 0) -> ColumnInfo:
    packages = {f"package-{number}": f"{number}.{position * (number % 3)}.0" for number in range(38)}
    return ColumnInfo(
        id=version,
        torch=version,
        spec=version,
        python="3.11.9",
        build=f"{version}+cu121",
        commit=f"{random.Random(version).getrandbits(160):040x}",
        device="cpu",
        cpu="Example CPU",
        threads=1,
        libraries={"CUDA": "12.1", "MKL": f"202{2 + position // 8}.2", "oneDNN": f"3.{position // 2}.0"},
        defaults={"matmul TF32": "False"},
        packages=packages | {"numpy": "1.26.4", "torch": version},
    )


def compared(case: str, verdict: str, ratio: float | None, **fields: object) -> Comparison:
    """A comparison of 2.4.0 against 1.13.0, unless the fields say otherwise."""
    bounds = {"low": ratio * 0.98, "high": ratio * 1.02} if ratio else {}
    defaults = {"part": "total", "base": "1.13.0", "column": "2.4.0", **bounds}
    return Comparison(case=case, verdict=verdict, ratio=ratio, **(defaults | fields))


def run_of(*comparisons: Comparison, **fields: object) -> Findings:
    """The smallest run that holds these comparisons."""
    versions = dict.fromkeys(["1.13.0", *(each.column for each in comparisons)] if comparisons else ["1.13.0", "2.4.0"])
    cells = [
        Cell(case=case, column=version, status="ok", seconds=0.001)
        for case in dict.fromkeys(each.case for each in comparisons)
        for version in versions
    ]
    defaults = {"columns": tuple(map(column, versions)), "cells": tuple(cells), "comparisons": comparisons}
    defaults["cases"] = tuple(CaseInfo(id=case) for case in dict.fromkeys(each.case for each in comparisons))
    results = Results(**(defaults | fields))
    return Findings(name="example", results=answered(results))


def _measured(draw: random.Random, case: str, true_ratio: float, noise: float, **fields: object) -> Comparison:
    logs = [draw.gauss(math.log(true_ratio), noise) for _ in range(draw.randint(12, 24))]
    centre, half = statistics.fmean(logs), 2.5 * noise / math.sqrt(len(logs))
    ratio, low, high = math.exp(centre), math.exp(centre - half), math.exp(centre + half)
    verdict = "same" if low > 0.97 and high < 1.03 else "inconclusive"
    verdict = "slower" if low > 1 and ratio > 1.03 else "faster" if high < 1 and ratio < 0.97 else verdict
    rounds = {"rounds": len(logs), "round_ratios": tuple(map(math.exp, logs))}
    return compared(case, verdict, ratio, low=low, high=high, output="same", **rounds, **fields)


def _cell(draw: random.Random, case: CaseInfo, version: str, seconds: float, cliff: bool) -> Cell:
    rounds_s = tuple(seconds * draw.uniform(0.9, 1.2) for _ in range(18))
    memory = Memory(host_bytes=draw.randint(4_000_000, 4_400_000))
    cell = Cell(case=case.id, column=version, status="ok", seconds=seconds, rounds_s=rounds_s, memory=memory)
    if case.kind == "steady":
        return replace(cell, first_s=seconds * 5)
    steps_s = [seconds / 60 * draw.uniform(0.95, 1.05) * (3 if cliff and step >= 40 else 1) for step in range(60)]
    later = Part(name="later", seconds=sum(steps_s[1:]))
    return replace(
        cell, first_s=steps_s[0], steps_s=tuple(steps_s), parts=(later,), cliff=Cliff(40, 3.0) if cliff else None
    )


def _case(draw: random.Random, case: CaseInfo, versions: list[str]) -> tuple[list[Cell], list[Comparison]]:
    levels = [1.0]
    for _ in versions[1:]:
        changes = draw.random() < max(0.06, 0.6 / len(versions[1:]))
        levels.append(levels[-1] * (draw.choice([0.4, 0.8, 1.1, 1.4, 3.2]) if changes else 1))
    base_s, noise = 10 ** draw.uniform(-5, -1), draw.choice([0.01, 0.01, 0.015, 0.02, 0.06])
    cells = [_cell(draw, case, version, base_s * at, at > 1.3) for version, at in zip(versions, levels, strict=True)]
    parts = {"total": noise, "first": 0.1} | ({"later": noise} if case.kind == "sequence" else {})
    comparisons = []
    for position in range(1, len(versions)):
        for base, against in ({0: "baseline", position - 1: "previous"} if position > 1 else {0: "both"}).items():
            pair = {"base": versions[base], "column": versions[position], "against": against}
            ratio = levels[position] / levels[base]
            comparisons += [
                _measured(draw, case.id, ratio, spread, part=part, **pair) for part, spread in parts.items()
            ]
    return cells, comparisons


def run(columns: int = 2, cases: int = 12, seed: int = 1) -> Findings:
    """Every tenth case is a sequence of 60 steps."""
    draw = random.Random(seed)
    versions = RELEASES[:: 30 // (columns - 1)][:columns]
    infos = [
        CaseInfo(
            id=f"{NAMES[number % len(NAMES)]}[n={64 * (number + 1)}]",
            kind="sequence" if number % 10 == 2 else "steady",
            target="cases/example.py",
            doc="A dense float32 product, as in a linear layer.",
            source=SOURCE,
            tags=("dense",) if number % 2 else ("overhead",),
        )
        for number in range(cases)
    ]
    measured = [_case(draw, case, versions) for case in infos]
    results = Results(
        columns=tuple(column(version, position) for position, version in enumerate(versions)),
        cells=tuple(cell for cells, _ in measured for cell in cells),
        comparisons=tuple(each for _, comparisons in measured for each in comparisons),
        cases=tuple(infos),
        created=f"2026-03-{seed:02}T09:30:00Z",
        version="0.1.0",
        noise=0.014,
        measuring_s=184.0,
        options=("--threads", "1"),
        specs=tuple(versions),
    )
    return Findings(name=f"run-{seed}", results=results)


def troubled() -> Findings:
    """One of everything that can go wrong or needs a remark."""
    steps = {"steps_s": (0.074, 0.044, 0.122, 0.383, 0.377), "cliff": Cliff(3, 8.7)}
    queue = Queue(unsynchronized_s=(0.0004,) * 33 + (0.043,) * 27, fills_at=33)
    cells = (
        Cell(case="shapes", column="1.13.0", status="ok", seconds=0.99, steps_s=(0.868, 0.033, 0.029, 0.03, 0.03)),
        Cell(
            case="shapes", column="2.4.0", status="ok", seconds=1.0, parts=(Part(name="later", seconds=0.926),), **steps
        ),
        Cell(case="dot", column="1.13.0", status="ok", seconds=2e-5),
        Cell(case="dot", column="2.4.0", status="ok", seconds=3e-5, notes=("The parts add up.",)),
        Cell(case="mlp", column="1.13.0", status="ok", seconds=2.4),
        Cell(case="mlp", column="2.4.0", status="ok", seconds=2.4, steps_s=(0.04,) * 60, queue=queue, bound="device"),
        Cell(case="attention", column="1.13.0", status="skipped", message="needs torch>=2.0"),
        Cell(case="attention", column="2.4.0", status="ok", seconds=0.002),
        Cell(case="crash", column="1.13.0", status="timeout", message="No answer within 60 s."),
        Cell(
            case="crash",
            column="2.4.0",
            status="failed",
            message="RuntimeError: boom",
            traceback="Traceback:\n  boom",
            log="logs/crash.log",
        ),
    )
    columns = (column("1.13.0"), replace(column("2.4.0", 8), python="3.12.1"))
    return run_of(
        compared("shapes", "same", 1.01),
        compared("shapes", "slower", 7.6, part="later"),
        compared("shapes", "faster", 0.085, part="first"),
        compared(
            "dot", "slower", 1.5, output="different", output_note="256 became 65536.", accepted="It is now exact."
        ),
        compared("mlp", "inconclusive", 1.02, low=0.95, high=1.1, note="The rounds disagree.", more_s=40),
        columns=columns,
        cells=cells,
        cases=(
            CaseInfo(id="shapes", kind="sequence", host="node1"),
            CaseInfo(id="dot", host="node2"),
            *(CaseInfo(id=name) for name in ("mlp", "attention", "crash")),
        ),
        memory=(
            MemoryChange(
                case="dot",
                base="1.13.0",
                column="2.4.0",
                kind="host",
                base_bytes=2**20,
                column_bytes=2**23,
                verdict="more",
            ),
        ),
        warnings=("Another process was using the GPU.",),
        complete=False,
    )


def explanation() -> Explanation:
    return Explanation(
        case="unique",
        base="2.1.1",
        column="2.2.0",
        answer="aten::sort appeared and explains 91% of the gap.",
        verdict="slower",
        ratio=3.1,
        low=3.0,
        high=3.2,
        base_s=0.001,
        column_s=0.0031,
        operators=(
            Operator(name="aten::sort", base_s=0, column_s=0.0019, delta_s=0.0019, column_calls=1, shapes="[100000]"),
            Operator(name="aten::_unique2", base_s=9e-4, column_s=1e-3, delta_s=1e-4, base_calls=1, column_calls=1),
        ),
        operator_share=0.95,
        python_share=0.01,
        unexplained_share=0.04,
        differences=(Difference("oneDNN", "3.1.1", "3.3.2"),),
        links={"Commits between the two": "https://example.org/compare"},
        experiments=(
            Experiment(
                name="without oneDNN",
                how="torch.backends.mkldnn.enabled = False",
                effect="closes",
                summary="The gap closes.",
                ratio=1.0,
                low=0.98,
                high=1.02,
                workaround=True,
                gain=0.33,
            ),
            Experiment(name="with one thread", how="--threads 1", effect="stays", summary="The gap stays."),
        ),
        leads=("MKL changed too.",),
        traces=("traces/2.2.0.json",),
        reproducer="import torch\n\nprint(torch.arange(9).unique())\n",
        reduced=Reduced(ratio=3.4, low=3.2, high=3.6, share=0.9, operator="torch.unique"),
        modules=(ModuleTime(name="lookup", type="Lookup", base_s=1e-4, column_s=7e-4, delta_s=6e-4, is_blamed=True),),
        lines=(
            LineTime(file="a.py", line=7, text="unique(x)", base_s=1e-4, column_s=7e-4, delta_s=6e-4, is_blamed=True),
        ),
    )


def bisected() -> Findings:
    levels = {"1.13.0": 1.0, "2.1.0": 1.01, "2.1.1": 0.99, "2.2.0": 3.1, "2.3.0": None, "2.10.0": 3.15}
    probes = tuple(
        Probe(version=version, order=order, ratio=ratio, low=ratio * 0.96, high=ratio * 1.04)
        if ratio
        else Probe(version=version, order=order, message="It failed to build.")
        for order, (version, ratio) in zip((0, 3, 5, 4, 2, 1), levels.items(), strict=True)
    )
    step = Step(good="2.1.1", bad="2.2.0", ratio=3.1, low=3.0, high=3.2, share=0.98, case="unique")
    answer = "unique became 3.1x slower in 2.2.0; 2.1.1 is the last good release."
    case = CaseBisection(case="unique", part="total", outcome="found", answer=answer, steps=(step,), probes=probes)
    bisection = Bisection(
        outcome="found", steps=(step,), probed=tuple(levels), candidates=tuple(RELEASES[:22]), cases=(case,)
    )
    pairs = run_of(
        compared("unique", "slower", 3.15, column="2.10.0"),
        compared("unique", "same", 0.99, column="2.1.1"),
        compared("unique", "slower", 3.1, base="2.1.1", column="2.2.0"),
        job="bisect",
    )
    return replace(pairs, bisection=bisection, explanation=explanation())


def audited() -> Findings:
    passes = {"as_written_steps_s": (0.2, *(1e-4,) * 9), "synchronized_steps_s": (0.25, *(0.0427,) * 9)}
    regions = (
        Region(
            start_line=11,
            end_line=13,
            as_written_s=1e-4,
            synchronized_s=0.0427,
            misleading=True,
            source="out = model(x)",
            **passes,
        ),
        Region(start_line=13, end_line=15, as_written_s=0.0426, synchronized_s=2e-4, misleading=True),
    )
    finding = Finding(
        kind="wrong-lines",
        line=14,
        message="The loss is charged 43 ms of the model's work.",
        fix="Synchronize before line 13.",
    )
    audit = Audit(
        regions=regions, findings=(finding,), script="loss.py", device="cuda", answer="2 of 2 timers mislead."
    )
    return replace(run_of(job="audit", device="cuda", columns=(column("2.4.0"),)), audit=audit)
