"""Small positive definite systems, solved in a kernel so that no BLAS decides their bits."""

from stream_linreg.arrays import Floats
from stream_linreg.jit import subroutine
from stream_linreg.jit.words import u64


@subroutine
def solve_in_place(matrix: Floats, size: int, sides: int) -> None:
    """The lower triangle of the first `size` rows is the matrix. Each of the next `sides` rows is a
    right-hand side, and becomes its solution. By LDLᵀ, with the upper triangle as scratch.
    """
    n = u64(size)
    for j in range(n):
        inverse = 1.0 / matrix[j, j] if matrix[j, j] > 0 else 0.0
        after = j + u64(1)
        for i in range(after, n):
            matrix[j, i] = matrix[i, j] * inverse
        for i in range(after, u64(size + sides)):
            factor = matrix[i, j]
            for k in range(after, min(i + u64(1), n)):
                matrix[i, k] -= factor * matrix[j, k]
            matrix[i, j] = factor * inverse
    for side in range(n, u64(size + sides)):
        for back in range(n):
            j = n - back - u64(1)
            for k in range(j):
                matrix[side, k] -= matrix[j, k] * matrix[side, j]
