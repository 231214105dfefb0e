"""All that leaves a program is compared, on a simulated torch. Each group of programs shares one run."""

from pathlib import Path

import pytest
import tqdm

import torchmatrix

PRELUDE = """
import csv, ctypes, gzip, io, json, logging, multiprocessing, os, pickle, random, subprocess, sys, threading, time
import timeit, warnings
import torch
b = os.environ["SIDE"] == "b"
score, jitter = 0.5123 * (1.05 if b else 1), int.from_bytes(os.urandom(2), "big") / 65536
logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
print("begun with 3 classes")
"""
LINE = PRELUDE.count("\n")
PRINTED = {
    "logged": "logging.info('score %.4f', score)",
    "stderr": "print(f'score {score:.4f}', file=sys.stderr)",
    "word": "print(f'sentiment {score:.4f} device=cpu, version {sys.version_info}')",
    "unit": "print(f'latency time {score:.4f}s')",
    "beside_a_time": "began = time.time(); score, took = (score, time.time() - began); print(score, took)",
    "varies_a_little": "print(f'score {score * (1 + jitter / 500) * (1 + b):.5f}')",
    "in_the_middle": "[print('row', at, score if at == 500 else 1.5) for at in range(1000)]",
    "long_line": "print([1.5] * 500 + [score])",
    "redrawn": "print(f'\\r[==>   ] {score:.4f}', end='')",
    "order": "print(*sorted(['cat', 'dog'], reverse=b), sep='\\n')",
    "postfix": "import tqdm; bar = tqdm.tqdm(range(9), leave=False); [bar.set_postfix(score=score) for _ in bar]",
    "library": "import models; models.report(score)",
    "forked": "multiprocessing.get_context('fork').Process(target=print, args=(score,)).start()",
}
UNPLACED = {
    "new_stream": "sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print(score)",
    "native": "ctypes.CDLL(None).printf(b'score %f\\n', ctypes.c_double(score))",
    "python": "subprocess.run([sys.executable, '-c', f'print({score})'])",
    "child": "subprocess.run(f'echo score {score} >&2', shell=True)",
}
WRITTEN = {
    "pickled": "pickle.dump({'scores': [score]}, open('out', 'wb'))",
    "in_json": "json.dump([{'name': 'Ada Private'.upper(), 'score': score}], open('out', 'w'))",
    "unclosed": "file = open('out', 'w'); csv.writer(file).writerow(['Ada Private'.upper(), score])",
    "zipped": "gzip.open('out', 'wt').write(str(score))",
    "renamed": "open('draft', 'w').write(str(score)); os.rename('draft', 'out')",
    "stamped": "open(f'out-{time.time_ns()}', 'w').write(f'{time.time()},{score}')",
    "raw": "open('out', 'wb').write(bytes([0, int(99 * score)]))",
    "gone": "b or open('out', 'w').write('1')",
}
SAME = {
    "times": "t = time.time(); time.sleep(0.02 + b / 4); t = time.time() - t; print(f'{t:.3f} {9 / t:.0f} {t:.0f}')",
    "librarys_times": "import models; print(models.timed(0.02 + b / 10))",
    "timeit": "print(timeit.timeit(lambda: time.sleep(0.02 + b / 10), number=1))",
    "childs_times": "subprocess.run([sys.executable, '-c', f'import models; print(models.timed({0.05 + b / 10}))'])",
    "by_the_clock": "t = time.time(); time.sleep(0.1 + b / 4); time.time() - t > 0.3 and print('still going')",
    "machine": "os.cpu_count = lambda: 4 + b; cores = os.cpu_count(); logging.info('%d cores, loss %.1f', cores, 0.5)",
    "release": "torch.__version__ = f'2.{4 + b}.0'; print(vars(torch)['__version__'], torch.__version__[:3])",
    "warned": "warnings.warn(f'deprecated since {b + 1}'); import models; b and models.notice()",
    "threads": "for at in range(3): threading.Timer(abs(at - 2 * b) / 20, print, (at, at / 3 + b / 1e7)).start()",
    "settings": "import models; pickle.dump(models.Settings(fused=b, name=str(b), rate=0.1), open('settings', 'wb'))",
    "gloo": "b and ctypes.CDLL(None).puts(b'[Gloo] Rank 0 is connected to 1 peer ranks.')",
    "names": "print('run', os.urandom(9).hex(), 'has', 0.5)",
    "log": "t = time.time(); time.sleep(0.01 + b / 9)\n"
    "json.dump({'loss': 0.5 + b / 1e7, 'took': time.time() - t}, open('log', 'w'))",
}
MODELS = """
    import sys, time
    def report(score): print("eval_score", score, file=sys.stderr)
    class Settings:
        def __init__(self, **options): vars(self).update(options)
    def notice(): print("This release of torch has 2 faster kernels.")
    def timed(seconds):
        began = time.perf_counter(); time.sleep(seconds)
        return time.perf_counter() - began
"""


@pytest.fixture
def compare(command, tmp_path_factory):
    (site := tmp_path_factory.mktemp("own") / "site-packages").mkdir()
    (site / "tqdm").symlink_to(Path(tqdm.__file__).parent)
    command.write(site / "models.py", MODELS)
    command.variables["PYTHONPATH"] = f"{site}:{Path(torchmatrix.__file__).parents[1]}"

    def run(programs, *flags, status):
        targets = [command.write(f"{name}_.py", PRELUDE + text) for name, text in programs.items()]
        results = command.run(*targets, "--only", "result", "--fail-on", "result", *flags, status=status)
        answers = [each for each in results["answers"] if each["question"] == "result"]
        return [{each["case"][:-1]: each for each in found} for found in (answers, results["divergences"])]

    return run


def test_a_wrong_value_is_found_however_it_is_printed(compare):
    _, found = compare(PRINTED | UNPLACED, status=1)
    expected = dict.fromkeys(PRINTED, ("output", LINE)) | dict.fromkeys(UNPLACED, ("output", None))
    assert {name: (each["phase"], each["line"]) for name, each in found.items()} == expected


def test_a_wrong_value_is_found_in_a_file_of_any_format_and_is_not_stored(compare, command):
    answers, found = compare(WRITTEN, status=1)
    places = {name: (each["phase"], each["path"][:3], each["line"]) for name, each in found.items()}
    assert places == dict.fromkeys(WRITTEN, ("file", "out", LINE))
    assert {each["evidence"]["files"] for each in answers.values()} == {1}
    assert f"In `out`, written at in_json_.py:{LINE}, `0.score` differs by 4.8%." in answers["in_json"]["summary"]
    assert "ADA PRIVATE" not in (command.folder / "run/samples.jsonl").read_text() + command.output


def test_times_releases_and_orders_are_no_change(compare):
    answers, _ = compare(SAME, status=0)
    assert {name: each["status"] for name, each in answers.items()} == dict.fromkeys(SAME, "same")
    assert "in 1 printed line and 1 file" in answers["log"]["summary"]


def test_what_could_not_be_compared_is_named_and_passes_no_gate(compare, command):
    programs = {
        "opaque": "open('blob', 'wb').write(bytes(1) + os.urandom(8))",
        "shared": "open('kept/scores', 'w').write(str(score))",
        "flood": "print(*(score if at == 9000 else 'x' * 1000 for at in range(10000)), sep='\\n')",
    }
    (command.folder / "kept").mkdir()
    answers, _ = compare(programs, "--writable", "kept", status=3)
    for name, said in {"opaque": "`blob`", "shared": "`kept/scores`", "flood": "prints too much"}.items():
        assert answers[name]["status"] == "unchecked" and said in answers[name]["summary"]
