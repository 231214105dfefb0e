"""Runs a script on a real release without torchmatrix."""

import subprocess

from torchmatrix.config.settings import Sources
from torchmatrix.envs import Environments

OLDEST, NEWEST = "1.13.0", "2.16.0"


def plain(spec, script, *arguments):
    """What a script prints under plain Python."""
    environments = Environments(Sources(), print)
    with environments.use(environments.plan([spec])[0], script.with_name("build.log")) as built:
        command = [built.python, "-I", "-X", f"pycache_prefix={built.bytecode}", script, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
