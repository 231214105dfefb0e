"""The lint rule that keeps patches inside the registry."""

import pytest

from tools.check_patches import patched_lines


@pytest.mark.parametrize(
    ("line", "is_patch"),
    [
        ("torch.compile = wrapped", True),
        ("os.result = other", True),
        ("setattr(owner, name, hook)", True),
        ("self._real, machinery._load = machinery._load, self._load", True),
        ("scaler.step = hooked(scaler.step)", True),
        ("type(optimizer).step = lambda: None", True),
        ("scaler.step = local", True),
        ("self.step = lambda: None", False),
        ("call.result = copy", False),
        ("sys.argv = []  # not a patch", False),
    ],
)
def test_what_counts_as_a_patch(line, is_patch):
    assert patched_lines(f"import os, sys\ndef local(): ...\n{line}", {"step", "result"}) == [3] * is_patch
