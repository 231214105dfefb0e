"""`torchmatrix fix`: edits a private copy of the user's code until nothing is in the way, and signs it off."""
