"""How this package uses Numba: two decorators, C callbacks, and a cache that sees edits to callees."""

from inlier.compiled.cache import announce_compilation
from inlier.compiled.decorators import FUSED, REORDERED, STRICT, kernel, routine
from inlier.compiled.pointers import call, compile_callback

__all__ = ["FUSED", "REORDERED", "STRICT", "announce_compilation", "call", "compile_callback", "kernel", "routine"]
