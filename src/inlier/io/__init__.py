"""Files, from and to plain arrays. Names load on first use, since each format brings its own library."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inlier.io.points import read_points as read_points
    from inlier.io.points import write_points as write_points
    from inlier.io.reading import read_table as read_table
    from inlier.io.table import Table as Table
    from inlier.io.writing import write_table as write_table

_HOMES = {"Table": "table", "read_table": "reading", "write_table": "writing"}
_HOMES |= {"read_points": "points", "write_points": "points"}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'inlier.io' has no attribute {name!r}")
        return getattr(import_module(f"inlier.io.{_HOMES[name]}"), name)
