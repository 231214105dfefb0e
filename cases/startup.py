"""What every script pays before its first line of work."""

import subprocess
import sys

from torchmatrix import case


@case(tags=["import", "extra"])
def import_torch(bench):
    """A new interpreter that imports torch and leaves at once."""

    def start():
        subprocess.run([sys.executable, "-c", "import os, torch; os._exit(0)"], check=True)

    yield start
