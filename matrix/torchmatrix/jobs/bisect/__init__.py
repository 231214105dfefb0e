"""`torchmatrix bisect`: finds the releases that made a change."""
