"""The largest upright rectangle that the images cover."""

import numpy as np

from inlier.compiled import kernel
from inlier.images.panorama.canvas import Canvas
from inlier.images.panorama.layers import first_cell

Window = tuple[int, int, int, int]  # Left, top, width and height in pixels.


def covered_window(canvas: Canvas, covered: np.ndarray) -> Window:
    """The window for the cells of the grid that are `covered`. A full circle stays one if any row goes all around."""
    start, (columns, rows) = first_cell(canvas), np.array(canvas.size) // canvas.cell
    cells = np.roll(covered, -start, axis=1)[start : start + rows, :columns]
    if canvas.wraps and cells.all(axis=1).any():
        cells = cells & cells.all(axis=1, keepdims=True)
    left, top, width, height = (side * canvas.cell for side in _largest_rectangle(np.ascontiguousarray(cells)))
    return (left, top, width, height) if width else (0, 0, *canvas.size)


@kernel
def _largest_rectangle(cells: np.ndarray) -> Window:
    rows, columns = cells.shape
    heights, rising = np.zeros(columns + 1, np.int64), np.empty(columns + 1, np.int64)
    best = (0, 0, 0, 0)
    for row in range(rows):
        for column in range(columns):
            heights[column] = heights[column] + 1 if cells[row, column] else 0
        count = 0  # A stack of columns of rising height; a lower one ends the rectangles that they start.
        for column in range(columns + 1):
            while count > 0 and heights[rising[count - 1]] >= heights[column]:
                count -= 1
                height, left = heights[rising[count]], rising[count - 1] + 1 if count > 0 else 0
                if (column - left) * height > best[2] * best[3]:
                    best = (left, row + 1 - height, column - left, height)
            rising[count] = column
            count += 1
    return best
