"""Fitting in photographs: alignment, panoramas and the outlines of objects. Needs the "images" extra.

Images are paths or arrays, grey or RGB. Pixels have x to the right, y down, and the origin at the centre of the
top left pixel. Names load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inlier.images.alignment import align as align
    from inlier.images.detection.discs import circles as circles
    from inlier.images.detection.edges import edge_points as edge_points
    from inlier.images.detection.eyes import pupil as pupil
    from inlier.images.detection.overlays import overlay as overlay
    from inlier.images.detection.roads import lanes as lanes
    from inlier.images.detection.worms import contours as contours
    from inlier.images.locating import draw_outlines as draw_outlines
    from inlier.images.locating import locate as locate
    from inlier.images.panorama.stitching import find_panoramas as find_panoramas
    from inlier.images.panorama.stitching import stitch as stitch
    from inlier.images.reading import read_image as read_image

_NAMES_BY_MODULE: dict[str, tuple[str, ...]] = {
    "alignment": ("align",),
    "detection.discs": ("circles",),
    "detection.edges": ("edge_points",),
    "detection.eyes": ("pupil",),
    "detection.overlays": ("overlay",),
    "detection.roads": ("lanes",),
    "detection.worms": ("contours",),
    "locating": ("locate", "draw_outlines"),
    "panorama.stitching": ("find_panoramas", "stitch"),
    "reading": ("read_image",),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__: list[str] = []
__all__ += _HOMES

if not TYPE_CHECKING:  # Hidden from type checkers, so that they still catch a misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'inlier.images' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"inlier.images.{_HOMES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return sorted(__all__)
