"""`torchmatrix audit`: checks a script's own timers."""
