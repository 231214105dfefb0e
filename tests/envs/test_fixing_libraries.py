"""`fix` finds the oldest version of a library that works, on an index of stand-ins."""

import os
from pathlib import Path

import pytest

from fakes.command import Command

TORCH = f"""{(Path(__file__).parents[1] / "fakes/stub/torch/__init__.py").read_text()}
# An installed torch must pass this product, which has no device.
def ones(*shape, device=None):
    return Tensor(device.type) if device else type("Two", (Tensor,), {{"sum": lambda self: 8}})()
"""


@pytest.mark.slow
def test_a_library_that_fails_is_named_with_its_oldest_working_version(index, tmp_path):
    index.add("torch", "2.4.0", source=f"{TORCH}\n__version__ = '2.4.0'\nanswer = 42\n")
    index.add("torch", "2.5.0", source=f"{TORCH}\n__version__ = '2.5.0'\n")
    for number in range(1, 7):
        source = f"import torch\ndef ask(): return {'torch.answer' if number < 4 else 42}\n"
        index.add("help-ful", f"{number}.0", source=source)
    command = Command(tmp_path, os.environ.copy(), "")
    script = command.write("train.py", "import help_ful\nprint(help_ful.ask())\n")
    flags = ("--torch", "2.4.0,2.5.0", "--with", "help-ful==1.0", "--only", "failure", "--out", "run")
    said = command("fix", script, *flags, status=1)
    found = command.read("run/fix.json")
    (library,) = found["libraries"]
    assert (library["name"], library["installed"], library["works_from"]) == ("help-ful", "1.0", "4.0")
    assert not found["edits"] and found["remaining"][0]["line"] == 2 and "--with 'help-ful>=4.0'" in said
