"""Arithmetic on pairs of floats, a value and its rounding error, which together hold about 32 digits."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from inlier.compiled import STRICT, routine

Pair = tuple[float, float]


@intrinsic
def _fused(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c` with a single rounding, in software where the processor lacks it."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, values: builder.fma(*values)


@routine(math=STRICT, inline=True)
def exact_sum(a: float, b: float) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@routine(math=STRICT, inline=True)
def plus(a: Pair, b: Pair) -> Pair:
    """The error is left to grow beside the value. `exact_sum` of the two puts it back in."""
    total, error = exact_sum(a[0], b[0])
    return total, error + (a[1] + b[1])


@routine(math=STRICT, inline=True)
def times(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    return product, _fused(a[0], b[1], _fused(a[1], b[0], _fused(a[0], b[0], -product)))
