"""A signal reaches only a process that we started and that is still ours."""

import re
import signal
import subprocess
import sys

import psutil
import pytest

from fakes.command import wait_for
from torchmatrix import signals
from torchmatrix.resources import PACKAGE


@pytest.fixture
def start():
    started = []

    def start(code="import time; time.sleep(60)", **options):
        started.append(subprocess.Popen([sys.executable, "-c", code], **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def sent(monkeypatch):
    """Signals are noted here instead of being sent."""
    sent = []
    with monkeypatch.context() as patch:
        for name in ("kill", "killpg"):
            patch.setattr(f"os.{name}", lambda pid, number, name=name: sent.append((name, pid)))
        yield sent


@pytest.mark.parametrize("other", [{"start_ticks": 1}, {"session": 1}])
def test_a_number_that_changed_hands_is_left_alone(start, sent, other):
    earlier = signals.identify(start(start_new_session=True).pid)._replace(**other)
    earlier.send(signal.SIGKILL)
    earlier.send_to_group(signal.SIGKILL)
    signals.kill_tree(earlier)
    assert sent == []


def test_a_reaped_process_and_the_numbers_that_mean_many_are_left_alone(start, sent):
    process = start("pass")
    identity = signals.identify(process.pid)
    process.wait()
    for nobody in (identity, signals.identify(process.pid), signals.identify(0), signals.identify(-1)):
        signals.kill_tree(nobody)
    assert sent == []


def test_a_group_is_signalled_only_through_its_leader(start, sent):
    member, leader = start(), start(start_new_session=True)
    for process in (member, leader):
        signals.identify(process.pid).send_to_group(signal.SIGSTOP)
    assert sent == [("kill", member.pid), ("killpg", leader.pid)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_tree_is_killed_with_those_that_left_its_group(start):
    process, bystander = start("import subprocess; subprocess.run(['sleep', '60'], start_new_session=True)"), start()
    wait_for(psutil.Process(process.pid).children)
    (grandchild,) = psutil.Process(process.pid).children()
    signals.kill_tree(signals.identify(process.pid))
    assert process.wait() in (-signal.SIGKILL, 0)
    wait_for(lambda: not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE, limit_s=10)
    assert bystander.poll() is None


def test_no_other_module_sends_a_signal():
    sends = re.compile(r"\bos\.kill(pg)?\(|\.terminate\(|\.send_signal\(|process\.kill\(")
    assert [path.name for path in PACKAGE.rglob("*.py") if sends.search(path.read_text())] == ["signals.py"]
