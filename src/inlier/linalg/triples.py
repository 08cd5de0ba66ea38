"""Vectors of three numbers and 3 x 3 matrices as tuples, which compiled code keeps in registers."""

import math

from inlier.compiled import Floats, routine

Triple = tuple[float, float, float]
Square = tuple[Triple, Triple, Triple]  # Row by row.


@routine(inline=True)
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@routine(inline=True)
def dot(a: Triple, b: Triple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@routine(inline=True)
def minus(a: Triple, b: Triple) -> Triple:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@routine(inline=True)
def scaled(a: Triple, factor: float) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@routine(inline=True)
def blend(a: Triple, of_a: float, b: Triple, of_b: float) -> Triple:
    return a[0] * of_a + b[0] * of_b, a[1] * of_a + b[1] * of_b, a[2] * of_a + b[2] * of_b


@routine(inline=True)
def unit(a: Triple) -> Triple:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@routine(inline=True)
def longest(rows: Square) -> Triple:
    longer = rows[0] if dot(rows[0], rows[0]) > dot(rows[1], rows[1]) else rows[1]
    return longer if dot(longer, longer) > dot(rows[2], rows[2]) else rows[2]


@routine(inline=True)
def across(a: Triple) -> Square:
    """The matrix that takes b to `cross(a, b)`."""
    return (0.0, -a[2], a[1]), (a[2], 0.0, -a[0]), (-a[1], a[0], 0.0)


@routine(inline=True)
def transposed(m: Square) -> Square:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@routine(inline=True)
def cofactors(m: Square) -> Square:
    """The transposed inverse times the determinant. At rank 2, each row is a multiple of the null vector."""
    return cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])


@routine(inline=True)
def apply(m: Square, a: Triple) -> Triple:
    """`m @ a`."""
    return dot(m[0], a), dot(m[1], a), dot(m[2], a)


@routine(inline=True)
def combine(a: Triple, m: Square) -> Triple:
    """`a @ m`."""
    return apply(transposed(m), a)


@routine(inline=True)
def product(first: Square, second: Square) -> Square:
    return combine(first[0], second), combine(first[1], second), combine(first[2], second)


@routine(inline=True)
def blend_squares(a: Square, of_a: float, b: Square, of_b: float) -> Square:
    return blend(a[0], of_a, b[0], of_b), blend(a[1], of_a, b[1], of_b), blend(a[2], of_a, b[2], of_b)


@routine(inline=True)
def triple_at(values: Floats, start: int) -> Triple:
    return values[start], values[start + 1], values[start + 2]


@routine(inline=True)
def square_at(values: Floats, start: int) -> Square:
    return triple_at(values, start), triple_at(values, start + 3), triple_at(values, start + 6)


@routine(inline=True)
def put_triple(values: Floats, start: int, a: Triple) -> None:
    values[start], values[start + 1], values[start + 2] = a


@routine(inline=True)
def put_square(values: Floats, start: int, m: Square) -> None:
    for row in range(3):
        put_triple(values, start + 3 * row, m[row])


@routine(inline=True)
def overlap(a: Square, b: Square) -> float:
    """The sum of the products of corresponding entries."""
    return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2])


@routine(inline=True)
def outer(a: Triple, b: Triple) -> Square:
    return scaled(b, a[0]), scaled(b, a[1]), scaled(b, a[2])


@routine(inline=True)
def unit_square(m: Square) -> Square:
    factor = 1 / math.sqrt(overlap(m, m))
    return scaled(m[0], factor), scaled(m[1], factor), scaled(m[2], factor)
