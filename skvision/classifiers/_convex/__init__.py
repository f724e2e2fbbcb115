"""The linear classifier's full-batch solver, and its choice of `alpha`."""
