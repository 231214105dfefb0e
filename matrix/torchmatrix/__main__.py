import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working folder first, where a user's `bisect.py` would be imported in place of Python's.
    if sys.path[0] == os.getcwd():
        del sys.path[0]
    from torchmatrix.cli import main

    main()
