"""Normal equations to which each link adds one small block."""

import numpy as np

DENSE_UNKNOWNS = 200  # Below this, a sparse matrix costs more to set up than a dense one to solve.
RIDGE = 1e-11  # Relative. It keeps a direction that no link determines from being infinite.


def solve_blocks(blocks: np.ndarray, unknowns: np.ndarray, diagonal: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve A x = `right`, where A is `diagonal` plus each of `blocks` (m, k, k) at its `unknowns` (m, k)."""
    count, size = len(diagonal), unknowns.shape[1]
    rows = np.concatenate([np.repeat(unknowns, size, axis=1).ravel(), np.arange(count)])
    columns = np.concatenate([np.tile(unknowns, size).ravel(), np.arange(count)])
    values = np.concatenate([(blocks * (1 + RIDGE * np.eye(size))).ravel(), diagonal + RIDGE])
    if count <= DENSE_UNKNOWNS:
        return np.linalg.solve(np.bincount(rows * count + columns, values).reshape(count, count), right)
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import splu

    # The matrix is positive definite, so it needs no pivoting, which would spoil the sparse ordering.
    return splu(csc_array((values, (rows, columns))), "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(right)
