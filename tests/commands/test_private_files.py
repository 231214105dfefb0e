"""By default the user's code changes no file, anywhere."""

import json
import os
import sqlite3

import pytest

from fakes.command import answers, cells
from fakes.routes import ROUTES, mainly, snapshot, take
from fakes.unprivileged import LAUNCHER

# Every process checks that it starts from the user's files, and that it sees its own changes.
SAVES = """
    import glob, multiprocessing, os, shutil, sqlite3, subprocess, sys, tempfile, torch
    from pathlib import Path

    def save_in(folder):
        last = folder / "last.pt"
        assert last.read_text() == "mine" and not last.is_symlink() and not (folder / "new").exists()
        assert sorted(os.listdir(folder)) == ["last.pt", "old", "scores.db", "step-9.pt"]
        for name in glob.glob(str(folder / "step-*.pt")):
            os.remove(name)
        with open(last, "a") as file:
            file.write(" and theirs")
        last.rename(folder / "previous.pt")
        with tempfile.NamedTemporaryFile("w", delete=False) as draft:
            draft.write("theirs")
        shutil.move(draft.name, last)
        os.chmod(folder / "old/deep/file", 0o600)
        os.utime(folder / "old/deep/file", (1, 1))
        os.truncate(folder / "old/deep/file", 2)
        assert (folder / "old/deep/file").read_text() == "mi"
        assert (folder / "old/deep/file").stat().st_mode & 0o777 == 0o600
        shutil.copytree(folder / "old", folder / "new/copy")
        os.replace(folder / "new/copy/deep/file", folder / "new/file")
        shutil.move(folder / "old", folder / "older")
        shutil.rmtree(folder / "older")
        with sqlite3.connect(folder / "scores.db") as scores:
            scores.execute("insert into scores values (2)")
            assert scores.execute("select count(*) from scores").fetchone() == (2,)
        assert (last.read_text(), (folder / "previous.pt").read_text()) == ("theirs", "mine and theirs")
        assert sorted(entry.name for entry in os.scandir(folder)) == ["last.pt", "new", "previous.pt", "scores.db"]

    if __name__ == "__main__":
        assert os.getcwd() == os.environ["TEST_FOLDER"]
        for folder in (Path("saved"), Path(os.environ["OUT"], "saved"), Path.home() / "saved", Path("linked/saved")):
            save_in(folder)
        save_in(Path("above") / Path(os.environ["OUT"]).name / "beside")
        Path("link.pt").write_text("theirs")
        assert Path("link.pt").is_symlink() and Path(os.environ["OUT"], "behind.pt").read_text() == "theirs"
        child = multiprocessing.get_context("spawn").Process(target=save_in, args=(Path(os.environ["OUT"], "child"),))
        child.start()
        child.join()
        assert Path(os.environ["OUT"], "child/last.pt").read_text() == "theirs"
        subprocess.run("echo theirs > notes/log; mkdir made; rm unwanted", shell=True, check=True)
        assert Path("notes/log").read_text() == "theirs\\n" and os.path.isdir("made") and not os.path.exists("unwanted")
        subprocess.run(["cp", "notes/log", os.path.join(os.environ["OUT"], "copied")], check=True)
        assert Path(os.environ["OUT"], "copied").read_text() == "theirs\\n"
        os.makedirs(Path.home() / ".triton/cache/key/draft")
        (Path.home() / ".triton/cache/key/draft/kernel").touch()
        os.replace(Path.home() / ".triton/cache/key/draft/kernel", Path.home() / ".triton/cache/key/kernel")
        torch.spin(0.03 if os.environ["SIDE"] == "b" else 0.01)
"""
WRITES_ONCE = "import os, torch\nopen(os.environ['OUT'] + '/saved/last.pt', 'a').write('x')\ntorch.spin(0.02)"


def fill(folder):
    (folder / "old/deep").mkdir(parents=True)
    for name in ("last.pt", "step-9.pt", "old/deep/file"):
        (folder / name).write_text("mine")
    scores = sqlite3.connect(folder / "scores.db")
    scores.executescript("create table scores (value); insert into scores values (1)")
    scores.close()


@pytest.fixture
def out(command, tmp_path_factory):
    out, home, linked = (tmp_path_factory.mktemp(name) for name in ("out", "home", "linked"))
    for folder in (*(each / "saved" for each in (command.folder, out, home, linked)), out / "beside", out / "child"):
        fill(folder)
    (out / "behind.pt").write_text("mine")
    for name, target in (("linked", linked), ("above", out.parent), ("link.pt", out / "behind.pt")):
        (command.folder / name).symlink_to(target)
    command.write("notes/log", "mine")
    command.write("unwanted", "mine")
    command.variables |= {"OUT": str(out), "HOME": str(home), "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}
    command.folders = command.folder, out, home, linked
    return out


def run_harmlessly(command, *arguments, status=0, only="failure"):
    before = snapshot(*command.folders)
    results = command.run(*arguments, "--only", only, status=status)
    assert snapshot(*command.folders) == before
    return results


@pytest.mark.parametrize("route", [*ROUTES, "first Landlock"])
def test_a_program_that_saves_anywhere_runs_and_changes_nothing(command, out, route):
    results = run_harmlessly(take(command, route), command.write("s.py", SAVES), only="failure,result")
    assert answers(results)["failure"]["status"] == "same"
    assert {"saved/last.pt", "saved/step-9.pt", "notes/log", str(out / "behind.pt")} <= set(
        results["cases"][0]["written"]
    )
    assert not (command.folder / "run/files").exists()


@pytest.mark.parametrize("route", ROUTES)
def test_the_oldest_python_has_the_same_view(command, out, route, oldest_stub):
    command.spec = str(oldest_stub)
    run_harmlessly(take(command, route), command.write("s.py", SAVES))


@pytest.mark.parametrize("route", [*ROUTES, "first Landlock"])
def test_compiled_code_cannot_change_a_file_in_any_way(command, out, route):
    source = """
        import ctypes, os, torch
        libc, path = ctypes.CDLL(None), os.fsencode(os.environ["OUT"] + "/saved/last.pt")
        libc.truncate(path, 0), libc.open(path, os.O_RDONLY | os.O_TRUNC), libc.chmod(path, 0), libc.utime(path, None)
        os.system("cd $OUT/saved; touch step-9.pt; chmod 0 scores.db; date > old/deep/file; mv old new; rm last.pt")
        torch.spin(0.02)
    """
    run_harmlessly(take(command, route), command.write("s.py", source))


def test_a_write_that_cannot_be_private_names_its_path_and_the_option(command, out):
    source = "import subprocess, torch\nsubprocess.run('echo theirs > $OUT/saved/last.pt', shell=True, check=True)"
    results = run_harmlessly(take(command, "mirror"), command.write("s.py", source), status=3)
    assert f"write to {out}/saved/last.pt" in cells(results)["s"]["message"]
    assert cells(results)["s"]["message"].endswith(f"--writable {out}/saved")


@pytest.mark.parametrize("route", mainly("mirror"))
@pytest.mark.parametrize("target", ["case", "test", "asv", "statement"])
def test_every_kind_of_target_is_covered(command, out, route, target):
    write = "open(os.environ['OUT'] + '/saved/last.pt', 'w').write('x'); open('saved/last.pt', 'w').write('x')"
    body = f"    {write}\n    return lambda: torch.spin(1e-4)"
    top = f"import os, torch\n{write}\n"
    command.write("benchmarks/__init__.py", f"{top}def time_it():\n    torch.spin(1e-4)")
    arguments = {
        "case": [command.write("c.py", f"{top}def timed():\n{body}") + "::timed"],
        "test": [command.write("test_it.py", f"{top}def test_it(benchmark):\n    benchmark(torch.spin, 1e-4)")],
        "asv": [command.write("asv.conf.json", "{}")],
        "statement": ["--setup", top, "-c", "torch.spin(1e-4)"],
    }
    if target == "test":
        command.variables["PYTHONPATH"] = os.path.dirname(os.path.dirname(pytest.__file__))
    assert answers(run_harmlessly(take(command, route), *arguments[target]))["failure"]["status"] == "same"


@pytest.mark.parametrize("route", ROUTES)
def test_a_large_file_is_never_copied(command, out, route):
    for name in ("tokens.bin", "saved/scores.db"):
        with open(out / name, "ab") as file:
            file.truncate(4 << 30)  # takes no room
    source = """
        import mmap, os, sqlite3, torch
        with open(os.environ["OUT"] + "/tokens.bin", "r+b") as file:
            tokens = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_WRITE)
        assert tokens[7] == 0
        tokens[7] = 1
        scores = sqlite3.connect(os.environ["OUT"] + "/saved/scores.db")
        assert scores.execute("select * from scores").fetchall() == [(1,)] and tokens[7] == 1
        assert not os.popen("find $TORCHMATRIX_SCRATCH -xdev -type f -size +1G").read()
        if os.environ["SIDE"] == "b":
            scores.execute("insert into scores values (2)")
    """
    results = take(command, route).run(command.write("s.py", source), "--only", "failure", status=3)
    assert cells(results, 0)["s"]["status"] == "ok"
    assert cells(results)["s"]["message"].endswith(f"--writable {out}/saved/scores.db")
    with open(out / "tokens.bin", "rb") as file:
        assert file.read(8) == bytes(8)


@pytest.mark.parametrize("route", ROUTES)
def test_only_what_is_named_writable_really_changes(command, out, route):
    source = f"{WRITES_ONCE}\nopen('saved/last.pt', 'w').write('x')\nos.replace('notes/log', '{out}/log')"
    results = take(command, route).run(command.write("s.py", source), "--writable", out, "--only", "time")
    assert len((out / "saved/last.pt").read_text()) == len("mine") + 2 + 2 * len(command.rounds())
    assert {(folder / name).read_text() for folder, name in ((out, "log"), (command.folder, "notes/log"))} == {"mine"}
    assert ((command.folder / "saved/last.pt").read_text(), results["cases"][0]["paired"]) == ("mine", False)


def test_a_writable_path_must_exist(command):
    assert "nothing there" in command(*command.arguments(command.write("s.py", "1 + 1"), "--writable", "no"), status=2)


@pytest.mark.parametrize("route", ROUTES)
def test_downloads_and_compiled_kernels_are_kept(command, out, route):
    source = """
        import os, torch
        for cache in (os.environ["XDG_CACHE_HOME"] + "/huggingface/hub", os.environ["TRITON_CACHE_DIR"]):
            if not os.path.exists(cache + "/file"):
                print("filling", cache)
                os.mkdir(cache + "/draft")
                os.system(f"echo kept > {cache}/draft/file")
                os.replace(cache + "/draft/file", cache + "/file")
        torch.spin(0.02)
    """
    run_harmlessly(take(command, route), command.write("s.py", source))
    logs = "".join(path.read_text() for path in command.folder.glob("run/logs/*/s.log"))
    assert (logs.count("huggingface/hub"), logs.count("triton_cache_dir")) == (1, 2)


def test_written_files_are_kept_on_request_unless_they_hold_a_secret(command, out):
    source = "import sys, torch\nopen('saved/last.pt', 'w').write('theirs')\nopen('args', 'w').write(str(sys.argv))"
    command.run(command.write("s.py", source), "--keep-files", "--args", "--api-key k3y-0123456789")
    kept = command.folder / "run/files/s"
    assert {path.name: path.read_text() for path in kept.rglob("*") if path.is_file()} == {"last.pt": "theirs"}


def test_where_nothing_can_refuse_a_write_only_built_in_cases_and_copies_run(command, out):
    command.launcher = [*LAUNCHER, "--without-landlock"]
    results = run_harmlessly(command, command.write("s.py", WRITES_ONCE), status=3)
    assert "--in-place" in cells(results)["s"]["message"]
    command.run("s.py", "--in-place", out="run/again")
    assert (out / "saved/last.pt").read_text() == "mine"
    command(*command.arguments("overhead.add_scalars", out="run/ours"), status=3)  # the stub lacks its operators
    assert "--in-place" not in json.dumps(command.read("run/ours/results.json")["cells"])


def test_in_place_changes_the_real_folder_one_column_at_a_time(command):
    source = "import torch\nopen('log', 'a').write('x')\ntorch.spin(0.02)"
    results = command.run(command.write("s.py", source), "--in-place", "--only", "time")
    assert len((command.folder / "log").read_text()) == 2 + 2 * len(command.rounds())
    assert (results["cases"][0]["paired"], results["cases"][0]["written"]) == (False, [])


def test_temporary_files_are_not_listed_as_written(command):
    source = """
        import tempfile, torch
        open(tempfile.mkdtemp() + "/generated.py", "w").close()
        open("last.pt", "w").close()
    """
    assert command.run(command.write("p.py", source), "--only", "failure")["cases"][0]["written"] == ["last.pt"]
