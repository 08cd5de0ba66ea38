"""What the models of cameras and of two views share: their minimal solvers, residuals and degeneracies."""
