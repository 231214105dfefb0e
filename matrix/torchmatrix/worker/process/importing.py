"""The former place of `patches.after_import`, until its last importers have moved."""

from torchmatrix.worker.patches import after_import as after_import
