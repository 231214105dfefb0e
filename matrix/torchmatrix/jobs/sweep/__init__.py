"""`torchmatrix sweep`: many operators screened, and the suspects confirmed."""
