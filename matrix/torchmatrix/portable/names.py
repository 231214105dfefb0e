"""Words that both sides use: in variables, in replies and in stored runs."""

import re

TEST = "test"  # the kind of a case that is an ordinary test of pytest's
SCRATCH = "TORCHMATRIX_SCRATCH"  # a folder that is removed with the process
STARTED = "TORCHMATRIX_STARTED"  # how a program's process was started; empty in one that is not followed
ALL_GPUS = "TORCHMATRIX_ALL_GPUS"  # CUDA_VISIBLE_DEVICES for a program with several ranks
SERVER = "TORCHMATRIX_SERVER"  # what each Python of a server needs to know
# Both name a folder, and are unset without a project. They are equal for the working tree.
WORKING, COPY = "TORCHMATRIX_PROJECT", "TORCHMATRIX_PROJECT_COPY"
BUILT = "TORCHMATRIX_PROJECT_BUILT"  # where a project with compiled parts is installed

# The name of a step's boundary is one of these kinds, a colon, and what tells it from others of its kind.
NAMED, OPTIMIZER, MODULE, COMPILED, TIMER = "function", "optimizer", "module", "compiled", "timer"
LOOP, GRAPH, REQUEST = "loop", "graph", "request"

# The causes of a gap. What is `UNSEEN` is left out of the comparison, so it may hide a change but cannot fake one.
MISSING, BYPASSED, UNSEEN = "missing", "bypassed", "unseen"
UNFOLLOWED = "unfollowed"  # a process, which likewise cannot fake a change

MAX_STEPS = 100_000  # of a sequence
OPAQUE = "opaque"  # the dtype of a value that cannot be looked into
OUTSIDE = "outside modules"  # the place of time that no module takes
LEFT_OUT = "…"  # in place of a printed number that is no result, such as a time
STACKS = "stacks"  # the file in the scratch folder to which a child writes where it is, when asked
OUT_OF_MEMORY = re.compile(r"out of memory|ALLOC_FAILED|can't allocate memory|^MemoryError|bad_alloc")
LIGHTNINGS = ("lightning.pytorch", "pytorch_lightning")  # the names under which it is imported
