"""A worker's entry point: `parent DESCRIPTOR`, or `child DESCRIPTOR TO_PARENT` for one that needs a new interpreter."""

import os
import sys


def main() -> None:
    staged = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    if sys.path[0] == os.path.dirname(os.path.abspath(__file__)):
        del sys.path[0]
    # First, to win over a torchmatrix installed in this environment; then last, to hide nothing of the user's.
    sys.path.insert(0, staged)
    from torchmatrix.worker.serving import protection

    protection.prepare()
    from torchmatrix.worker.serving import child, parent

    sys.path.append(sys.path.pop(0))
    role, *descriptors = sys.argv[1:]
    if role == "parent":
        parent.serve(*map(int, descriptors))
    else:
        child.serve(*map(int, descriptors))


if __name__ == "__main__":
    main()
