"""Words that both sides use: in variables, in replies and in stored runs."""

SCRATCH = "TORCHMATRIX_SCRATCH"  # a folder that is removed with the process
ALL_GPUS = "TORCHMATRIX_ALL_GPUS"  # CUDA_VISIBLE_DEVICES as it was before one GPU was chosen
# Both name a folder, and are unset without a project. They are equal for the working tree.
WORKING, COPY = "TORCHMATRIX_PROJECT", "TORCHMATRIX_PROJECT_COPY"
BUILT = "TORCHMATRIX_PROJECT_BUILT"  # where a project with compiled parts is installed

# The name of a step's boundary is one of these kinds, a colon, and what tells it from others of its kind.
NAMED, OPTIMIZER, MODULE, COMPILED, TIMER = "function", "optimizer", "module", "compiled", "timer"

OPAQUE = "opaque"  # the dtype of a value that cannot be looked into
OUTSIDE = "outside modules"  # the place of time that no module takes
