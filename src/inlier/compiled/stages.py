"""Functions that compile once, on their own, and that other compiled code calls by name.

Numba copies a callee into each caller and optimises it again, so a deep call tree takes minutes to compile.
A stage is compiled and cached alone, with the one signature that its annotations give.
"""

import ctypes
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from inspect import get_annotations
from typing import Any, cast, overload

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

from inlier.compiled import second_core
from inlier.compiled.decorators import FUSED, Function, Unvectorised, kernel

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


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that looking for cycles among them takes an eighth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Stage:
    """A call from Python skips Numba's type dispatch, so arrays must be exactly as annotated and contiguous."""

    is_brief = False

    def __init__(self, function: Callable[..., Any], math: frozenset[str], vectorises: bool = True) -> None:
        update_wrapper(self, function)
        *arguments, returns = (_NUMBA_TYPES[kind] for kind in get_annotations(function, eval_str=True).values())
        self._signature = returns(*arguments)
        self._symbol = f"{function.__module__}.{function.__qualname__}"
        self._dispatcher = cast(Any, kernel(math=math)(function))
        self._dispatcher.targetoptions["no_cpython_wrapper"] = True
        if not vectorises:
            self._dispatcher._compiler.pipeline_class = Unvectorised
            vars(function)["compile_options"] += ("scalar",)
        self._linked = False
        self._entry: Callable[..., Any] | None = None
        template = type("StageTemplate", (ConcreteTemplate,), {"key": self, "cases": [self._signature]})
        infer_global(self, types.Function(template))
        lower_builtin(self, *arguments)(self._emit_call)

    def __repr__(self) -> str:
        return f"{self._symbol}{self._signature}"

    def __call__(self, *arguments: Any) -> Any:
        return (self._entry or self._open_entry())(arguments)

    def link(self) -> None:
        """Load or compile the code, and publish its address for compiled callers."""
        if not self._linked:
            with _collector_paused(), second_core.helping(self):
                self._dispatcher.compile(self._signature)
            result = self._dispatcher.overloads[self._signature.args]
            binding.add_symbol(self._symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
            self._linked = True

    def is_stored(self) -> bool:
        return self._dispatcher._cache.holds(self._signature, self._dispatcher.targetctx)

    def call_tree(self, found: dict["Stage", None]) -> dict["Stage", None]:
        """Add to `found` all the stages that this one needs, in the order in which they compile, and then itself."""
        for callee in self._dispatcher._cache.stages_called():
            if callee not in found:
                callee.call_tree(found)
        found[self] = None
        return found

    def store_backwards(self) -> None:
        """Compile the call tree into the cache from its end. The process can run none of it afterwards."""
        tree = self.call_tree({})
        for member in tree:
            binding.add_symbol(member._symbol, id(member))  # Stored code holds names, so any address will do.
            member._linked = True
        with _collector_paused():
            for member in reversed(tree):
                member._dispatcher.compile(member._signature)

    def _open_entry(self) -> Callable[..., Any]:
        """Most stages are never called from Python, so the code for that is compiled apart."""

        def enter(arguments: tuple[Any, ...]) -> Any:
            return self(*arguments)

        enter.__name__ = enter.__qualname__ = f"enter_{self._symbol.replace('.', '_')}"
        self._entry_dispatcher = cast(Any, kernel(enter))
        if self.is_brief:
            self._entry_dispatcher.targetoptions["nogil"] = False
            vars(enter)["compile_options"] += ("locked",)
        self._entry = entry = self._entry_dispatcher.compile((types.Tuple(self._signature.args),))
        return entry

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


def scalar_stage(function: Function) -> Function:
    """A `stage` with no long, hot loop of its own."""
    return cast(Function, Stage(function, FUSED, vectorises=False))


def brief_stage(function: Function) -> Function:
    """A `scalar_stage` that keeps the interpreter lock, since taking it back from another thread would cost more."""
    made = Stage(function, FUSED, vectorises=False)
    made.is_brief = True
    return cast(Function, made)
