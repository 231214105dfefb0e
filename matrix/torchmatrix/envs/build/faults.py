"""Reads a failed build's output for its cause and the next step."""

import re
import signal

from torchmatrix.envs.pythons import how_to_get
from torchmatrix.model.columns import Recipe

DISK_FULL = "the disk is full. Free some space, run `torchmatrix envs prune --all`, or set TORCHMATRIX_CACHE."
_LONGEST_QUOTE = 500
# The first match wins.
_CAUSES = (
    (rf"No space left on device|Disk quota exceeded|File too large|exit code -{signal.SIGXFSZ:d}\b", DISK_FULL),
    (
        r"cannot enable executable stack",
        "this system's C library refuses that build's libraries. Use a newer release, or a conda: build.",
    ),
    (
        r"Network connectivity is disabled|network was disabled",
        "it is not in the cache, and this run is offline. Run once with the network.",
    ),
    (
        r"401 Unauthorized|403 Forbidden|Missing credentials",
        "the index refused the request. Check the credentials in your pip or uv settings.",
    ),
    (r"timed out|network timeout", "the index timed out. Try again, or raise UV_HTTP_TIMEOUT."),
    (r"server error \(5\d\d", "the index answered with a server error. Try again later."),
    (
        r"invalid peer certificate",
        "the index's certificate is not trusted. Name your certificate bundle in SSL_CERT_FILE.",
    ),
    (r"Hash mismatch", "a download does not match the index's checksum. Try again, or use another index."),
    (
        r"error sending request|dns error|Could not resolve host",
        "the index cannot be reached. Check the network and your index settings.",
    ),
)


def explain(output: str, recipe: Recipe) -> str:
    flat = " ".join(re.sub(r"[×│├╰─▶└]", " ", output).split())
    if re.search(r"Python interpreter \S+ not found", flat):
        return f"it needs Python {recipe.python}, which was not found or downloaded. {how_to_get(recipe.python)}"
    if recipe.source in ("pytorch", "nightly") and "No solution found" in flat:
        flat = re.sub(
            r"hint: An index URL[^.]*\S*.*?403 Forbidden\)\.?", "", flat
        )  # how it says that it lacks a package
    for pattern, cause in _CAUSES:
        if re.search(pattern, flat):
            return cause
    if conflict := re.search(r"(?:No solution found|Could not solve for environment).*?(?= nox > |$)", flat):
        return f"{_quoted(conflict[0])} Change the extra packages or their versions."
    if reached_probe(output):
        errors = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", output, re.MULTILINE)
        return f"it was installed but does not run here: {_quoted(errors[-1] if errors else 'Python crashed')}"
    said = re.search(r"(?:error:|critical |Failed to ).*?(?= nox > |$)", flat)
    return f"the installer failed: {_quoted(said[0])}" if said else "the installer stopped early. Try again."


def reached_probe(output: str) -> bool:
    return re.search(r"^nox > (Command )?python .*probe\.py", output, re.MULTILINE) is not None


def _quoted(text: str) -> str:
    return text[:_LONGEST_QUOTE].rstrip(". ") + ("..." if len(text) > _LONGEST_QUOTE else ".")
