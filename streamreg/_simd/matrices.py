"""Small matrix products across lanes. At these sizes BLAS spends longer on copying its operands."""

from streamreg._simd.jit import Array, bare
from streamreg._simd.memory import get, put


@bare
def multiply(matrix: Array, vectors: Array, out: Array) -> None:
    """`out = matrix @ vectors`, in cells. The matrix holds numbers, or cells of its own."""
    rows = matrix.shape[0]
    n = matrix.shape[1]
    # Four rows at a time fill the registers, and share each load.
    for i in range(0, rows - 3, 4):
        first = second = third = fourth = 0.0
        for k in range(n):
            vector = get(vectors, k)
            first += get(matrix, i, k) * vector
            second += get(matrix, i + 1, k) * vector
            third += get(matrix, i + 2, k) * vector
            fourth += get(matrix, i + 3, k) * vector
        put(out, i, first)
        put(out, i + 1, second)
        put(out, i + 2, third)
        put(out, i + 3, fourth)
    for i in range(rows - rows % 4, rows):
        only = 0.0
        for k in range(n):
            only += get(matrix, i, k) * get(vectors, k)
        put(out, i, only)
