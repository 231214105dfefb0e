"""Runs the real command in a process of its own."""

import json
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil


class Command:
    def __init__(self, folder, variables, spec):
        self.folder, self.variables, self.spec = folder, variables, spec
        self.launcher = []

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return name

    def start(self, *arguments):
        command = [*self.launcher, sys.executable, "-m", "torchmatrix", *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, cwd=self.folder, env=self.variables, text=True, **pipes)

    def _complete(self, *arguments):
        with self.start(*arguments) as process:
            output = process.communicate()[0]
        assert 'Traceback (most recent call last):\n  File "<frozen runpy>' not in output, output
        for log in re.findall(r"Error: unexpected .* Log: (\S+)", output):
            raise AssertionError(Path(log).read_text())
        return process.returncode, output

    def __call__(self, *arguments, status=0):
        returned, output = self._complete(*arguments)
        assert returned in (status if isinstance(status, tuple) else (status,)), output
        return output

    def until(self, enough, *arguments, budget_s, status=0):
        """Resumes a run until `enough(results)` or its end, so that a slow machine takes longer but gets as far."""
        while True:
            returned, output = self._complete(*arguments, "--resume", "--budget", f"{budget_s}s")
            assert returned in (0, 3), output
            results = self.read("run/results.json")
            if enough(results) or not any("budget" in warning for warning in results["warnings"]):
                assert returned == status, output
                return results
            budget_s *= 1.5

    def stop(self, *arguments, after_rounds, number=signal.SIGINT):
        """The exit status of a run that gets this signal."""
        with self.start(*self.arguments(*arguments)) as process:
            wait_for(lambda: len(self.rounds()) >= after_rounds)
            process.send_signal(number)
            process.communicate()
        return process.returncode

    def rounds(self):
        return self.records("round")

    def records(self, kind):
        path = self.folder / "run/samples.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [record for record in map(json.loads, lines) if record["type"] == kind]

    def arguments(self, *arguments, out="run"):
        """Two columns, with SIDE=a and SIDE=b. Sleeping workloads are far from exact, hence the wide threshold."""
        return ["run", *arguments, "--torch", self.spec, "--vary", "env.SIDE=a,b", "--threshold", "40", "--out", out]

    def run(self, *arguments, status=0, out="run"):
        self.output = self(*self.arguments(*arguments, out=out), status=status)
        return self.read(f"{out}/results.json")

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def survivors(self):
        """Processes of this command that are still there, after a moment to end."""

        def alive():
            found = psutil.process_iter(["environ", "status"])
            ours = (p for p in found if (p.info["environ"] or {}).get("TEST_FOLDER") == str(self.folder))
            return [process for process in ours if process.info["status"] != psutil.STATUS_ZOMBIE]

        wait_for(lambda: not alive(), limit_s=10, must=False)
        return alive()


def wait_for(condition, limit_s=60, must=True):
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            assert not must, "timed out"
            return
        time.sleep(0.02)


def cells(results, column=1):
    wanted = results["columns"][column]["id"]
    return {
        cell["case"].partition(".")[2] or cell["case"]: cell for cell in results["cells"] if cell["column"] == wanted
    }


def parts(results, case=None):
    return {c["part"]: c for c in results["comparisons"] if case is None or c["case"].endswith(case)}


def all_reached(results):
    return bool(results["cells"]) and not any("budget" in cell["message"] for cell in results["cells"])


def decided(results, case, part):
    return parts(results, case).get(part, {}).get("verdict", "inconclusive") != "inconclusive"


def answers(results):
    """The last column's, by question."""
    return {each["question"]: each for each in results["answers"]}
