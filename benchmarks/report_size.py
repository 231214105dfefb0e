"""Time and size of the HTML report for 31 columns by 20, 200 and 2000 cases: `python benchmarks/report_size.py`."""

import sys
import time
from pathlib import Path

from tabulate import tabulate

from torchmatrix.report.formats import render

# The benchmark and the tests share one source of invented runs.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from report import invented

COLUMNS = 31
CASES = (20, 200, 2000)
TARGET_CASES, TARGET_S, TARGET_MB = 200, 5.0, 5.0


def measure(cases: int) -> tuple[int, int, float, float]:
    findings = invented.run(COLUMNS, cases)
    started = time.perf_counter()
    page = render("html", [findings])
    return cases, len(findings.results.comparisons), time.perf_counter() - started, len(page.encode()) / 1e6


def main() -> int:
    render("html", [invented.run()])  # Imports and compiling the templates are paid once, whatever the size.
    rows = [measure(cases) for cases in CASES]
    print(tabulate(rows, ("cases", "comparisons", "seconds", "MB"), floatfmt=".2f"))
    _, _, seconds, megabytes = rows[CASES.index(TARGET_CASES)]
    met = seconds <= TARGET_S and megabytes <= TARGET_MB
    print(
        f"{COLUMNS} columns by {TARGET_CASES} cases in {TARGET_S:g} s and {TARGET_MB:g} MB:", "met" if met else "MISSED"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
