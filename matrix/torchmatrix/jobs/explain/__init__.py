"""`torchmatrix explain`: finds what changed between two columns."""
