"""Each image laid on the canvas at the resolution of its cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from inlier.images.panorama.canvas import Canvas
from inlier.images.panorama.gains import expose, inverse_white
from inlier.images.panorama.photos import Photo
from inlier.images.pyramid import reduction
from inlier.images.reading import cv2

SEAM_MARGIN = 1.0  # Cells. A seam is feathered over this distance, which must still lie inside the image.


@dataclass(frozen=True)
class Grid:
    """All cells of a canvas, in whole blocks. Indices wrap around: either the canvas does, or there is a margin."""

    rows: int
    columns: int

    @classmethod
    def of(cls, canvas: Canvas) -> "Grid":
        block = 2**canvas.levels
        columns, rows = (-(-side // (canvas.cell * block)) * block for side in canvas.size)
        return cls(rows + 3 * block, columns if canvas.wraps else columns + 3 * block)

    def zeros(self, dtype: type, channels: tuple[int, ...] = (), level: int = 0) -> np.ndarray:
        return np.zeros((self.rows >> level, self.columns >> level, *channels), dtype)


@dataclass(frozen=True)
class Layer:
    """One image over a box of whole blocks, whose first cell is (`top`, `left`) of the grid.

    Attributes
    ----------
    points : ndarray of shape (rows, columns, 2)
        The centred point of the image that each cell shows.
    gains, colours : ndarray of shape (rows, columns, channels)
        What the image is multiplied by, and its colours after that.
    depths : ndarray of shape (rows, columns)
        How far each cell lies inside the image, in cells; negative outside.
    """

    top: int
    left: int
    points: np.ndarray
    gains: np.ndarray
    colours: np.ndarray
    depths: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        """The cells through which a seam may run."""
        return self.depths >= SEAM_MARGIN

    def window(self, grid: np.ndarray, level: int = 0) -> tuple[Any, Any]:
        """The index of this layer's box in an array of the grid's cells, or of those of a coarser level."""
        (top, left), (rows, columns) = (self.top >> level, self.left >> level), np.array(self.depths.shape) >> level
        if left >= 0 and left + columns <= grid.shape[1]:
            return slice(top, top + rows), slice(left, left + columns)
        return slice(top, top + rows), np.arange(left, left + columns) % grid.shape[1]


def first_cell(canvas: Canvas) -> int:
    """The row and column of the grid at which the canvas starts."""
    return 2**canvas.levels


def lay(
    canvas: Canvas, image: int, photo: Photo, thumbnail: np.ndarray, gain: np.ndarray, falloff: float, dtype: np.dtype
) -> Layer:
    """Warp an image's `thumbnail`, with `gain` for each channel and its darkening by `falloff` undone."""
    block, start = 2**canvas.levels, first_cell(canvas)
    box = (canvas.boxes[image] + 0.5) / canvas.cell + start
    padding = max(2, block / 4)  # Room for the blend to fade out.
    left, top = (np.floor((box[:2] - padding) / block) * block).astype(int).tolist()
    right, bottom = (np.ceil((box[2:] + padding) / block) * block).astype(int).tolist()
    top, bottom = max(top, 0), min(bottom, Grid.of(canvas).rows)
    x, y = ((np.arange(*span) - start + 0.5) * canvas.cell - 0.5 for span in ((left, right), (top, bottom)))
    points = canvas.rig.seen(image, canvas.rays(x, y))

    in_thumbnail = photo.in_pixels(points, reduction(photo.thumbnail))
    across, down = np.abs(points[..., 0]), np.abs(points[..., 1])
    half_width, half_height = photo.half_size.tolist()
    inset = np.minimum(half_width - across, half_height - down)
    depths = inset / _cell_size(points, inset > 0)
    if photo.thumbnail.opaque is not None:
        opaque = cv2.remap(
            photo.thumbnail.opaque.view(np.uint8),
            in_thumbnail,
            None,
            cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REPLICATE,
        )
        depths = np.minimum(depths, cv2.distanceTransform(opaque, cv2.DIST_L2, 3) - 1)
    gains = cv2.merge([np.exp(falloff * np.minimum(across**2 + down**2, 1)) * float(each) for each in gain])
    gains = gains.reshape(*depths.shape, -1)
    colours = cv2.remap(thumbnail, in_thumbnail, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    expose(colours.reshape(-1), gains.reshape(-1), inverse_white(dtype))
    return Layer(top, left, points, gains, colours.reshape(gains.shape), depths)


def _cell_size(points: np.ndarray, inside: np.ndarray) -> float:
    """The usual length of a cell within the image, in centred units."""
    rows, columns = np.nonzero(inside[:-1:4, :-1:4])
    if len(rows) == 0:
        return 1.0
    here = points[4 * rows, 4 * columns]
    steps = np.stack([points[4 * rows + 1, 4 * columns] - here, points[4 * rows, 4 * columns + 1] - here])
    return float(np.linalg.norm(steps, axis=2).max(axis=0).mean())
