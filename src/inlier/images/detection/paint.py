"""What a road photograph shows of its lines: their vanishing point, and the middles of light stripes."""

import math
from typing import NamedTuple

import numpy as np

from inlier.compiled import kernel
from inlier.images.detection.edges import Edges, find_edges
from inlier.images.detection.tones import normalised, sample, smooth
from inlier.images.reading import cv2

BLUR = 0.9
FAINTEST_EDGE = 0.0035  # Of white, per pixel: stands in for the noise, which a clear sky would understate.
CHORD = 4  # Points to each side, over which an edge's direction is taken.
SLOPES = (0.15, 8.0)  # Of dx/dy. Steeper edges are mostly poles and cars, flatter ones shadows and the horizon.
VOTE_CELL = 3
WIDEST_STRIPE = 0.2  # Along a row, as a share of the rows below the horizon: 25 cm seen from 1.25 m.
FULL_CONTRAST = 0.5  # Paint that is this much lighter than the road counts in full.
LEAST_CONTRAST = 0.1


class Stripes(NamedTuple):
    """Points along the middle of light stripes: their angle from the vertical, a weight to 1, the ground's tone."""

    x: np.ndarray
    y: np.ndarray
    angle: np.ndarray
    weight: np.ndarray
    ground: np.ndarray


class Scene:
    """A photograph in which yellow counts as light, scaled so that its whites are near 1."""

    def __init__(self, pixels: np.ndarray) -> None:
        tone = pixels.astype(np.float32)
        if tone.ndim == 3:
            red, green, blue = cv2.split(tone)
            tone = (red + green) / 2 + np.maximum(np.minimum(red, green) - blue, 0)
        tone = normalised(tone)
        black, white = np.percentile(tone[::4, ::4], [0.5, 99.5])
        black = min(black, max(black - (white - black) / 4, 0))  # Takes off a haze.
        self.tone = (tone - np.float32(black)) / np.float32(white - black or 1)
        self.edges = find_edges(self.tone, BLUR, FAINTEST_EDGE)

    def vanishing_points(self, count: int) -> list[tuple[float, float]]:
        """The places at which most straight edges below point, from the left and from the right; best first."""
        height, width = self.tone.shape
        # The horizon may lie above the frame, if the camera looks down or the sky is cut off.
        top = -height // 2
        votes = np.zeros((2, (height - top) // VOTE_CELL + 1, width // VOTE_CELL + 1), np.float32)
        _vote(_straight_pieces(self.edges), top, votes)
        left, right = (smooth(side, 1.3) for side in votes)
        score, places = np.sqrt(left * right) + 0.05 * (left + right), []
        for _ in range(count):
            _, best, _, (x, y) = cv2.minMaxLoc(score)
            if best > 0:
                places.append((x * VOTE_CELL, y * VOTE_CELL + top))
            cv2.circle(score, (x, y), 8, 0, cv2.FILLED)
        return places

    def stripes(self, horizon: float) -> Stripes:
        """Pair each left edge with a right one that is as near as a painted line's would be."""
        edges = self.edges
        rows = np.flatnonzero((edges.normals[:, 0] > 0.08) & (edges.points[:, 1] > horizon + 2))
        left, normals = edges.points[rows], edges.normals[rows]
        reach = 4.5 + 1.3 * WIDEST_STRIPE * (left[:, 1] - horizon) * normals[:, 0]
        partners = edges.probe(left, -normals, reach, 0.4, behind=True)
        left, normals, partners = left[partners >= 0], normals[partners >= 0], partners[partners >= 0]
        across = edges.points[partners] - left
        middle, normals = left + across / 2, normals - edges.normals[partners]
        aside = across / 2 + 1.25 * normals
        inside, *sides = sample(self.tone, middle + np.multiply.outer([0, -1, 1, -1.6, 1.6], aside))
        ground = np.max(sides, axis=0)
        contrast = (inside - ground) / (np.maximum(ground, 0) + 0.1)
        kept = (contrast > LEAST_CONTRAST) & (normals[:, 0] > 0.16)
        weight = np.minimum(contrast[kept] / FULL_CONTRAST, 1) ** 1.5
        return Stripes(
            middle[kept, 0], middle[kept, 1], np.arctan2(-normals[kept, 1], normals[kept, 0]), weight, ground[kept]
        )


def _straight_pieces(edges: Edges) -> np.ndarray:
    """Rows of x, y, dx/dy and weight."""
    middle = np.arange(CHORD, len(edges) - CHORD, 2)
    first, last = middle - CHORD, middle + CHORD
    dx, dy = (edges.points[last] - edges.points[first]).T
    agreement = np.einsum("ij,ij->i", edges.normals[first] + edges.normals[last], edges.normals[middle]) / 2
    kept = (edges.chains[first] == edges.chains[last]) & (agreement > 0.985)
    kept &= (abs(dx) > SLOPES[0] * abs(dy)) & (abs(dx) < SLOPES[1] * abs(dy))
    weight = np.sqrt(edges.strength[middle[kept]]) * abs(dy[kept]) / np.hypot(dx[kept], dy[kept])
    return np.column_stack([edges.points[middle[kept]], dx[kept] / dy[kept], weight])


@kernel
def _vote(pieces: np.ndarray, top: int, votes: np.ndarray) -> None:
    """Draw each piece's line upwards from it, into the layer of its side."""
    for piece in range(len(pieces)):
        x, y, slope, weight = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2], pieces[piece, 3]
        side, half = int(slope > 0), 0.5 * max(abs(slope), 1.0)
        for row in range(int((y - top) / VOTE_CELL) - 2):
            column = (x + slope * (row * VOTE_CELL + top - y)) / VOTE_CELL
            for cell in range(max(math.ceil(column - half), 0), min(math.ceil(column + half), votes.shape[2])):
                votes[side, row, cell] += weight
