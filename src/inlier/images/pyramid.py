"""An image's brightness at a working size and at each half of it, which is all that registration looks at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inlier.images.reading import Picture, cv2

SMALLEST_SIDE = 24
CORNER_PIXELS = 80_000  # Corners are picked at a level no larger than this.
CORNER_COUNT = 1500
FAINT_CORNER = 6e-5  # What OpenCV gives for slopes of one grey level a pixel.
GOLDEN_RATIO = (1 + 5**0.5) / 2


def halve(pixels: np.ndarray) -> np.ndarray:
    """Average blocks of 2 x 2. An odd last row or column is dropped, so that the scale is exactly a half."""
    height, width = max(1, pixels.shape[0] // 2), max(1, pixels.shape[1] // 2)
    return cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def halve_mask(opaque: np.ndarray) -> np.ndarray:
    """A block is opaque if all of it is."""
    return halve(opaque.view(np.uint8) * np.uint8(255)) == 255


def shrink(picture: Picture, most: float) -> Picture:
    """Halve a picture until it has at most `most` pixels."""
    pixels, opaque = picture.pixels, picture.opaque
    while pixels.shape[0] * pixels.shape[1] > most and min(pixels.shape[:2]) > 1:
        pixels, opaque = halve(pixels), None if opaque is None else halve_mask(opaque)
    return Picture(pixels, opaque, picture.size, picture.focal)


def reduction(picture: Picture) -> int:
    """Pixels of the source along one pixel of a picture that was shrunk: a power of two."""
    return 2 ** round(np.log2(max(picture.size) / max(picture.pixels.shape[:2])))


def enlarging(factor: float) -> np.ndarray:
    """The 3 x 3 map from an image's pixels to those of the same image at `factor` times the size."""
    shift = (factor - 1) / 2
    return np.array([[factor, 0, shift], [0, factor, shift], [0, 0, 1]])


def transformed(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (n, 2) under a homography; NaN for those that it sends behind the viewer."""
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan)


def outline(size: tuple[int, int]) -> np.ndarray:
    """The centres of an image's corner pixels, clockwise from the top left."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(size) - 1.0)


@dataclass(frozen=True)
class Pyramid:
    """`levels[k]` is a uint8 image whose pixel spans `step * 2**k` pixels of a source of `size` (width, height)."""

    levels: list[np.ndarray]
    opaque: np.ndarray | None
    step: int
    size: tuple[int, int]

    @classmethod
    def of(cls, picture: Picture, most: int) -> "Pyramid":
        """The pyramid whose largest level has at most `most` pixels."""
        working = shrink(picture, most)
        levels = [working.grey()]
        while min(levels[-1].shape) >= 2 * SMALLEST_SIDE:
            levels.append(halve(levels[-1]))
        return cls(levels, working.opaque, reduction(working), picture.size)

    def level_within(self, pixels: float) -> int:
        """The largest level with at most this many pixels, or else the smallest."""
        return next((k for k, level in enumerate(self.levels) if level.size <= pixels), len(self.levels) - 1)

    def shows(self, points: np.ndarray) -> np.ndarray:
        """Which points, in pixels of the source, fall on an opaque part of the image."""
        x, y = ((points + 0.5) / self.step).T
        height, width = self.levels[0].shape
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if self.opaque is not None:
            inside[inside] = self.opaque[y[inside].astype(int), x[inside].astype(int)]
        return inside

    @cached_property
    def corners(self) -> np.ndarray:
        """The best corner of each cell of a grid, in pixels of the source.

        Those of blank cells come last. Otherwise, any number taken from the front is spread evenly over the image.
        """
        level = self.level_within(CORNER_PIXELS)
        strength = cv2.cornerMinEigenVal(self.levels[level], 3)
        side = min(max(4, round(np.sqrt(strength.size / CORNER_COUNT))), *strength.shape)
        rows, columns = strength.shape[0] // side, strength.shape[1] // side
        cells = strength[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
        down, across = np.divmod(cells.reshape(rows, columns, -1).argmax(axis=2), side)
        points = np.column_stack(
            [(across + side * np.arange(columns)).ravel(), (down.T + side * np.arange(rows)).T.ravel()]
        )
        ranks = np.arange(len(points)) * GOLDEN_RATIO % 1 + (strength[points[:, 1], points[:, 0]] < FAINT_CORNER)
        points = transformed(enlarging(self.step * 2**level), points[np.argsort(ranks)])
        return points[self.shows(points)]
