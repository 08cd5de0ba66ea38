"""Which image shows each cell. Seams run where the images agree, so a moving thing is taken whole or not at all.

Each image in turn contests its overlap with the mosaic so far. Both sides flood the overlap from their own
ground, the most different cells first, and meet along the path whose worst difference is least: a watershed.
"""

from collections.abc import Sequence

import numpy as np

from inlier.compiled import kernel
from inlier.images.panorama.layers import Grid, Layer
from inlier.images.reading import cv2

NOBODY = -1
OUTSIDE, OLD, NEW, CONTESTED = 0, 1, 2, 3
PRIORITIES = 1024
OFF_CENTRE_COST = 0.04  # Of white, at an image's very edge. Where nothing differs, seams run midway.
CLEARANCE = np.ones((3, 3), np.uint8)


def find_seams(
    grid: Grid, layers: Sequence[Layer], order: Sequence[int], white: float
) -> tuple[np.ndarray, np.ndarray]:
    """The image that owns each cell of the grid, and the mosaic of their colours."""
    owners, depths = grid.zeros(np.int32) + NOBODY, grid.zeros(np.float32)
    mosaic = grid.zeros(np.float32, layers[0].colours.shape[2:])
    for image in order:
        layer = layers[image]
        window = layer.window(owners)
        sides = (owners[window] != NOBODY) * np.uint8(OLD) + layer.usable * np.uint8(NEW)
        left, top, width, height = cv2.boundingRect((sides == CONTESTED).view(np.uint8))
        if width:
            near = slice(max(top - 1, 0), top + height + 1), slice(max(left - 1, 0), left + width + 1)
            part = sides[near].copy()
            difference = cv2.absdiff(mosaic[window][near], layer.colours[near]).reshape(*part.shape, -1)
            _flood(part, _priorities(difference / white, part, depths[window][near], layer.depths[near]))
            sides[near] = part
        won = (sides == NEW).view(np.uint8)
        for whole, new in (
            (owners, np.full(won.shape, image, np.int32)),
            (depths, layer.depths),
            (mosaic, layer.colours),
        ):
            whole[window] = cv2.copyTo(new, won, whole[window].copy()).reshape(new.shape)
    return owners, mosaic


def _priorities(
    difference: np.ndarray, sides: np.ndarray, old_depths: np.ndarray, new_depths: np.ndarray
) -> np.ndarray:
    cost = difference @ np.full(difference.shape[2], 1 / difference.shape[2], np.float32) * (sides == CONTESTED)
    cost = cv2.blur(cv2.dilate(cost, CLEARANCE), CLEARANCE.shape)
    cost += OFF_CENTRE_COST * np.abs(old_depths - new_depths) / np.maximum(old_depths + new_depths, 1)
    return (np.sqrt(np.minimum(cost, 1)) * (PRIORITIES - 1)).astype(np.int32)


@kernel
def _flood(sides: np.ndarray, priorities: np.ndarray) -> None:
    """Give each contested cell that can be reached to the side that reaches it first, highest priorities first."""
    rows, columns = sides.shape
    # A first-in, first-out queue for each priority, as linked lists of cells.
    heads, tails, following = (
        np.empty(PRIORITIES, np.int64),
        np.empty(PRIORITIES, np.int64),
        np.empty(sides.size, np.int64),
    )
    for priority in range(PRIORITIES):
        heads[priority] = -1
    level = PRIORITIES - 1
    for cell in range(sides.size):
        if OLD <= sides[cell // columns, cell % columns] <= NEW:
            following[cell], heads[level] = heads[level], cell
            if following[cell] < 0:
                tails[level] = cell
    while level >= 0:
        cell = heads[level]
        if cell < 0:
            level -= 1
            continue
        heads[level] = following[cell]
        row, column = cell // columns, cell % columns
        for y, x in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if 0 <= y < rows and 0 <= x < columns and sides[y, x] == CONTESTED:
                sides[y, x], priority, reached = sides[row, column], priorities[y, x], y * columns + x
                if heads[priority] < 0:
                    heads[priority] = reached
                else:
                    following[tails[priority]] = reached
                tails[priority], following[reached], level = reached, -1, max(level, priority)
