"""Functions that compile once, on their own, and that other compiled code calls by name.

Numba copies a callee into each caller and optimises it again, so a deep call tree takes minutes to compile.
A stage is compiled and cached alone, with the one signature that its annotations give.
"""

import ctypes
from collections.abc import Callable
from functools import partial, update_wrapper
from inspect import get_annotations
from typing import Any, overload

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

from inlier.compiled.decorators import FUSED, Function, kernel

Floats = np.ndarray[tuple[int], np.dtype[np.float64]]
Matrix = np.ndarray[tuple[int, int], np.dtype[np.float64]]
Flags = np.ndarray[tuple[int], np.dtype[np.bool_]]
Indices = np.ndarray[tuple[int], np.dtype[np.int64]]

_NUMBA_TYPES: dict[Any, Any] = {
    None: types.none,
    bool: types.boolean,
    int: types.int64,
    float: types.float64,
    Floats: types.float64[::1],
    Matrix: types.float64[:, ::1],
    Flags: types.boolean[::1],
    Indices: types.int64[::1],
    tuple[float, int]: types.Tuple((types.float64, types.int64)),
}


def record(cls: Any) -> Any:
    """Give a `ctypes.Structure` the fields that it annotates as `int` or `float`, and let stages take it."""
    kinds = {int: ctypes.c_int64, float: ctypes.c_double}
    cls._fields_ = [(name, kinds[kind]) for name, kind in get_annotations(cls).items()]
    cls.data = property(memoryview)  # Where Numba looks for the bytes of a record.
    _NUMBA_TYPES[cls] = numba.from_dtype(np.dtype(cls))
    return cls


class Stage:
    """A call from Python skips Numba's type dispatch, so arrays must be exactly as annotated and contiguous."""

    def __init__(self, function: Callable[..., Any], math: frozenset[str]) -> None:
        update_wrapper(self, function)
        *arguments, returns = (_NUMBA_TYPES[kind] for kind in get_annotations(function, eval_str=True).values())
        self._signature = returns(*arguments)
        self._symbol = f"{function.__module__}.{function.__qualname__}"
        self._dispatcher: Any = kernel(math=math)(function)
        self._entry: Callable[..., Any] | None = None
        template = type("StageTemplate", (ConcreteTemplate,), {"key": self, "cases": [self._signature]})
        infer_global(self, types.Function(template))
        lower_builtin(self, *arguments)(self._emit_call)

    def __repr__(self) -> str:
        return f"{self._symbol}{self._signature}"

    def __call__(self, *arguments: Any) -> Any:
        return (self._entry or self.link())(*arguments)

    def link(self) -> Callable[..., Any]:
        """Load or compile the code, and publish its address for compiled callers."""
        if self._entry is None:
            entry = self._dispatcher.compile(self._signature)
            result = self._dispatcher.overloads[self._signature.args]
            binding.add_symbol(self._symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
            self._entry = entry
        return self._entry

    def _emit_call(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, returns = context.call_conv, signature.return_type
        prototype = convention.get_function_type(returns, signature.args)
        callee = cgutils.get_or_insert_function(builder.module, prototype, self._symbol)
        status, result = convention.call_function(builder, callee, returns, signature.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result


@overload
def stage(function: Function, /) -> Function: ...
@overload
def stage(*, math: frozenset[str]) -> Callable[[Function], Function]: ...
def stage(function: Any = None, /, *, math: frozenset[str] = FUSED) -> Any:
    """Make a `Stage`, which Python and compiled code call alike."""
    return partial(stage, math=math) if function is None else Stage(function, math)
