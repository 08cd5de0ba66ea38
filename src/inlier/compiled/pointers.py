"""Calls and arrays by address, which let one compiled loop serve every model, compiled or in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.compiler import Compiler
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from inlier.compiled.cache import KernelCache
from inlier.compiled.decorators import FUSED, options

WORD = ir.IntType(64)
_ALIVE: list[CFunc] = []  # An address is valid only while its owner lives.


class _DisjointPointers(Compiler):
    """Promises that pointer arguments do not overlap, without which loops with many stores do not vectorise."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def compile_callback(function: Callable[..., Any], signature: Any, math: frozenset[str] = FUSED) -> int:
    """Compile a C function whose pointer arguments do not overlap, or load it, and return its address.

    Closures over routines are cached too. Each must have its own `__qualname__`, which names its symbol.
    """
    vars(function)["compile_options"] = sorted(math)
    callback = CFunc(function, (signature.args, signature.return_type), {}, options(math, False), _DisjointPointers)
    callback._cache = KernelCache(function)
    callback.compile()
    _ALIVE.append(callback)
    return callback.address


@intrinsic
def call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at `address` with the tuple `arguments`. It returns a 64-bit integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = cgutils.unpack_tuple(builder, values[1])
        prototype = ir.FunctionType(WORD, [item.type for item in items])
        return builder.call(builder.inttoptr(values[0], prototype.as_pointer()), items)

    return types.int64(address, arguments), generate


@intrinsic
def call_python(typing: Any, identity: Any, arguments: Any) -> Any:
    """Call the Python object with this `id` on a tuple of integers. What it raises passes up unchanged."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock, answer = python.gil_ensure(), cgutils.alloca_once_value(builder, WORD(0))
        items = [python.long_from_longlong(item) for item in cgutils.unpack_tuple(builder, values[1])]
        result = python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), items)
        with builder.if_then(cgutils.is_not_null(builder, result)):
            builder.store(python.long_as_longlong(result), answer)
        for item in (*items, result):
            python.decref(item)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return builder.load(answer)

    return types.int64(identity, arguments), generate


@intrinsic
def check_signals(typing: Any) -> Any:
    """Let Python run its signal handlers, so that Ctrl-C ends a long compiled loop."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        check = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals"
        )
        lock = python.gil_ensure()
        status = builder.call(check, [])
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), generate


def _viewer(element: Any) -> Any:
    def view(typing: Any, address: Any, shape: Any) -> Any:
        """The C-ordered array of this length or shape at `address`, which may be a pointer."""
        flat = isinstance(shape, types.Integer)
        kind = types.Array(element, 1 if flat else len(shape), "C")

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array, step = context.make_array(kind)(context, builder), WORD(element.bitwidth // 8)
            lengths = [values[1]] if flat else cgutils.unpack_tuple(builder, values[1])
            strides = [step]
            for length in lengths[:0:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            cast = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
            populate_array(array, cast(values[0], array.data.type), lengths, strides, step, meminfo=None)
            return array._getvalue()

        return kind(address, types.int64 if flat else types.UniTuple(types.int64, len(shape))), generate

    return intrinsic(view)


floats_at = _viewer(types.float64)
singles_at = _viewer(types.float32)
integers_at = _viewer(types.int64)


@intrinsic(prefer_literal=True)
def stack_floats(typing: Any, length: Any) -> Any:
    """A pointer, for `floats_at`, to a constant number of unset floats that last until the function returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(ir.DoubleType(), length.literal_value))
        space.align = 64
        return builder.bitcast(space, ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(length), generate


def record_viewer(structure: Any) -> Any:
    """The like of `floats_at` for one `ctypes.Structure` that `record` has prepared."""
    kind = from_dtype(np.dtype(structure))

    def view(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return intrinsic(view)


@intrinsic
def address_of(typing: Any, holder: Any) -> Any:
    """Where the data of an array or a record start."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_array = isinstance(holder, types.Array)
        return builder.ptrtoint(
            context.make_array(holder)(context, builder, values[0]).data if is_array else values[0], WORD
        )

    return types.int64(holder), generate


@intrinsic
def keep_alive(typing: Any, array: Any) -> Any:
    """Numba frees an array after its last use, which taking its address may be. This is a later use."""
    return types.none(array), lambda context, builder, signature, values: context.get_dummy_value()


@intrinsic
def bits_of(typing: Any, value: Any) -> Any:
    """The bits of a float64, as a signed integer."""
    return types.int64(types.float64), lambda context, builder, signature, values: builder.bitcast(values[0], WORD)


@intrinsic
def float_of(typing: Any, bits: Any) -> Any:
    """The inverse of `bits_of`."""
    double = ir.DoubleType()
    return types.float64(types.int64), lambda context, builder, signature, values: builder.bitcast(values[0], double)


@intrinsic
def shift_right(typing: Any, value: Any, places: Any) -> Any:
    """Shift zeros in. Numba's own shift needs unsigned types, which turn mixed arithmetic into floats."""
    return types.int64(types.int64, types.int64), lambda context, builder, signature, values: builder.lshr(*values)
