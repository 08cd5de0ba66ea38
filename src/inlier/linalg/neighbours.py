"""Exact nearest neighbours in a few dimensions, from a k-d tree.

SciPy's tree gives the same answers. This one is specialised to the number of coordinates, which makes it quicker,
and it returns to Python often enough for Ctrl-C.
"""

import math

import numpy as np

from inlier.compiled import kernel, routine

LEAF_SIZE = 32
MAX_DEPTH = 64
NEIGHBOURS_PER_CALL = 1 << 17

# A tuple's length is part of its type, so loops over `len(axes)` unroll.
Axes = tuple[int, ...]


class KdTree:
    """An index of finite `points`, shape (n, d).

    Examples
    --------
    >>> distances, rows = KdTree(np.array([[0.0, 0.0], [3.0, 4.0], [9.0, 9.0]])).nearest([[3, 4]], count=2)
    >>> distances, rows
    (array([[0., 5.]]), array([[1, 0]], dtype=int32))
    """

    def __init__(self, points: np.ndarray) -> None:
        self._points = np.array(points, dtype=np.float64, order="C")
        size, dimension = self._points.shape
        self._axes = tuple(range(dimension))
        self._depth = math.ceil(math.log2(max(size / LEAF_SIZE, 1)))
        self._rows = np.arange(size, dtype=np.int32)
        # Node 1 is the root, and node i has children 2i and 2i + 1. Each box is a low and a high corner.
        boxes = np.empty((2 << self._depth, 2, dimension))
        self._nodes = boxes, np.empty(1 << self._depth, np.uint32), np.empty(1 << self._depth)
        for level in range(self._depth + 1):
            _build_level(self._points, self._rows, *self._nodes, level, self._axes)

    def nearest(self, queries: np.ndarray, count: int = 1, within: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
        """Find the `count` points nearest to each query, nearest first.

        Returns distances and row numbers, both (m, count). Where fewer points are closer than `within`, or the
        query is not finite, the rest are infinity and -1.
        """
        queries = np.require(queries, np.float64, ["C", "W"])
        if queries.shape[1:] != (len(self._axes),) or count < 1:
            raise ValueError(f"Cannot find {count} neighbours of {queries.shape} among {self._points.shape}.")
        distances, rows = np.empty((len(queries), count)), np.empty((len(queries), count), np.int32)
        tree, step = (self._points, self._rows, *self._nodes), max(NEIGHBOURS_PER_CALL // count, 1)
        for start in range(0, len(queries), step):
            part = slice(start, start + step)
            _search(*tree, self._depth, queries[part], float(within), distances[part], rows[part], self._axes)
        return distances, rows

    def neighbours(self, count: int, within: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
        """As `nearest` for the tree's own points, each of which is among its own neighbours.

        It is quicker on shuffled rows, since it visits the points in the order of the tree.
        """
        place = np.empty_like(self._rows)
        place[self._rows] = np.arange(len(place))
        distances, rows = self.nearest(self._points, count, within)
        return distances[place], rows[place]


@kernel(allocates=False)
def _build_level(
    points: np.ndarray,
    rows: np.ndarray,
    boxes: np.ndarray,
    cut_axes: np.ndarray,
    cuts: np.ndarray,
    level: int,
    axes: Axes,
) -> None:
    """Box each node of a level, and halve it across its longest side. Nodes share the points out evenly."""
    size = len(points)
    for place in range(1 << level):
        node, start, stop = (1 << level) + place, place * size >> level, (place + 1) * size >> level
        longest, length = 0, -1.0
        for axis in range(len(axes)):
            low, high = math.inf, -math.inf
            for row in range(start, stop):
                low, high = min(low, points[row, axis]), max(high, points[row, axis])
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            if high - low > length:
                longest, length = axis, high - low
        if node < len(cuts):
            middle = (2 * place + 1) * size >> level + 1
            _select(points, rows, start, stop - 1, middle, longest, axes)
            cut_axes[node], cuts[node] = longest, points[middle, longest]


@routine
def _select(points: np.ndarray, rows: np.ndarray, first: int, last: int, rank: int, axis: int, axes: Axes) -> None:
    """Quickselect: put the point of the given rank in its place, with none greater before it."""
    state = first + 1
    while first < last:
        # Scan lines defeat pivots at fixed places, so draw them from a Lehmer sequence.
        state = state * 48271 % 2147483647
        pivot = points[first + state % (last - first + 1), axis]
        below = _partition(points, rows, first, last, axis, pivot, axes)
        if rank < below:
            last = below - 1
        elif below > first:
            first = below
        else:  # The pivot is the least value. Set aside all that equal it, or duplicates would never end.
            first = _partition(points, rows, first, last, axis, np.nextafter(pivot, math.inf), axes)
            if rank < first:
                return


@routine(inline=True)
def _partition(points: np.ndarray, rows: np.ndarray, first: int, last: int, axis: int, pivot: float, axes: Axes) -> int:
    """Move the points below the pivot to the front, and return where they end. Swapping always saves a branch."""
    end = np.uint64(first)
    for row in range(np.uint64(first), np.uint64(last + 1)):
        is_below = points[row, axis] < pivot
        rows[end], rows[row] = rows[row], rows[end]
        for other in range(len(axes)):
            points[end, other], points[row, other] = points[row, other], points[end, other]
        end += np.uint64(is_below)
    return int(np.int64(end))


@routine(inline=True)
def _squared_gap(boxes: np.ndarray, node: int, queries: np.ndarray, query: int, axes: Axes) -> float:
    total = 0.0
    for axis in range(len(axes)):
        value = queries[query, axis]
        gap = value - min(max(value, boxes[node, 0, axis]), boxes[node, 1, axis])
        total += gap * gap
    return total


@routine(inline=True)
def _insert(squares: np.ndarray, found: np.ndarray, query: int, square: float, row: int) -> None:
    """Put a neighbour into a query's sorted list, in place of the farthest."""
    place = squares.shape[1] - 1
    while place > 0 and squares[query, place - 1] > square:
        squares[query, place], found[query, place] = squares[query, place - 1], found[query, place - 1]
        place -= 1
    squares[query, place], found[query, place] = square, row


@kernel
def _search(
    points: np.ndarray,
    rows: np.ndarray,
    boxes: np.ndarray,
    cut_axes: np.ndarray,
    cuts: np.ndarray,
    depth: int,
    queries: np.ndarray,
    within: float,
    distances: np.ndarray,
    found: np.ndarray,
    axes: Axes,
) -> None:
    size, count, first_leaf = len(points), found.shape[1], 1 << depth
    waiting, gaps = np.empty(MAX_DEPTH, np.int64), np.empty(MAX_DEPTH)
    for query in range(len(queries)):
        reach = within * within
        for place in range(count):
            distances[query, place], found[query, place] = reach, -1
        waiting[0], gaps[0], pending = 1, 0.0, 1
        while pending:
            pending -= 1
            node = waiting[pending]
            # The cutting plane rules out most nodes at once, and the box most of the rest.
            if not (gaps[pending] < reach and _squared_gap(boxes, node, queries, query, axes) < reach):
                continue
            while node < first_leaf:
                beyond = queries[query, cut_axes[node]] - cuts[node]
                node = 2 * node + (beyond > 0)
                waiting[pending], gaps[pending] = node ^ 1, beyond * beyond
                pending += 1
            leaf = node - first_leaf
            for row in range(np.uint64(leaf * size >> depth), np.uint64((leaf + 1) * size >> depth)):
                square = 0.0
                for axis in range(len(axes)):
                    step = points[row, axis] - queries[query, axis]
                    square += step * step
                if square < reach:
                    _insert(distances, found, query, square, rows[row])
                    reach = distances[query, count - 1]
        for place in range(count):
            distances[query, place] = math.sqrt(distances[query, place]) if found[query, place] >= 0 else math.inf
