"""Calls by address, which let one compiled loop serve every model, compiled or in Python."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from inlier.compiled.cache import KernelCache
from inlier.compiled.decorators import FUSED, options

_ALIVE: list[CFunc] = []  # An address is valid only while its owner lives.


def compile_callback(function: Callable[..., None], arguments: tuple[Any, ...], math: frozenset[str] = FUSED) -> int:
    """Compile a void C function with the given Numba argument types, or load it, and return its address.

    Closures over routines are cached too. Each must have its own `__qualname__`, which names its symbol.
    """
    vars(function)["compile_options"] = sorted(math)
    callback = CFunc(function, (arguments, types.void), locals={}, options=options(math, allocates=False))
    callback._cache = KernelCache(function)
    callback.compile()
    _ALIVE.append(callback)
    return callback.address


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """In compiled code, call the void C function at `address` with the tuple `arguments`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = [builder.extract_value(values[1], index) for index in range(len(arguments))]
        prototype = ir.FunctionType(ir.VoidType(), [item.type for item in items])
        builder.call(builder.inttoptr(values[0], prototype.as_pointer()), items)
        return context.get_dummy_value()

    return types.void(address, arguments), generate
