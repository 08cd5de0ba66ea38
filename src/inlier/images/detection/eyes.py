"""The pupil of an eye in infrared light: a dark round blob proposes it, and `fit` measures its edge."""

import math
from typing import NamedTuple

import numpy as np

from inlier.compiled import REORDERED, kernel
from inlier.errors import NoFit
from inlier.fitting.api import fit
from inlier.fitting.result import Fit
from inlier.images.detection.edges import Edges, find_edges
from inlier.images.detection.error_bars import SCHARR_VARIANCE, allow_for_correlation, correlation_length
from inlier.images.detection.tones import enlarged, read_tone, sample, shrink, smooth
from inlier.images.reading import ImageLike, cv2
from inlier.models.ellipse import Ellipse

SEARCH_SIDE = 110  # The search sees the image with about the area of a square of this side.
LEAST_RADIUS = 4.0
BLOB_RADII = (2.5, 3.15, 4.0)  # In pixels of each octave.
INNER, OUTER = 0.65, 1.35  # In radii: where a blob's inside and its surround are sampled.
SPOKES = np.exp(2j * np.pi * np.arange(16) / 16).view(float).reshape(-1, 2)
MOST_TRIES = 3
WORKING_RADIUS = 20.0  # A larger pupil is shrunk to this.
BLUR_PER_RADIUS = 0.09
MARGIN = 2.0  # In radii, around the blob.
FEWEST_POINTS = 14
LEAST_SEEN = 0.45
LEAST_ROUNDNESS = 0.45
DEBUG = {}


class Blob(NamedTuple):
    score: float
    x: float
    y: float
    radius: float


def pupil(image: ImageLike) -> Fit[Ellipse]:
    """Find the ellipse of a dark pupil anywhere in an infrared image of an eye, through glints, lashes and lids.

    Parameters
    ----------
    image : path or array
        Grey or RGB, of any depth.

    Returns
    -------
    Fit[Ellipse]
        In pixels. Its rows are the edge points around the pupil; those on a lid or a glint are outliers.

    Raises
    ------
    NoFit
        The eye is closed, or there is none.

    Examples
    --------
    >>> y, x = np.mgrid[:90, :120]
    >>> pupil(np.where(np.hypot((x - 70) / 16, (y - 40) / 13) < 1, 20, 110)).model.center.round()
    array([70., 40.])
    """
    tone = read_tone(image)
    blobs = _dark_blobs(tone)
    DEBUG["b"] = blobs
    DEBUG["t"] = []
    for blob in blobs[:MOST_TRIES]:
        if found := _measure(tone, blob):
            # An iris is a dark round blob too, but it has a darker one inside.
            for inner in [other for other in blobs if _is_inside(other, found.model)][:1]:
                found = _measure(tone, inner) or found
            return found
    raise NoFit(
        "No pupil shows in this image: no dark blob has an elliptical edge around most of it. "
        "The eye may be closed. Otherwise, check that the pupil is darker than the iris, and 8 pixels wide or more."
    )


def _is_inside(blob: Blob, ellipse: Ellipse) -> bool:
    size = ellipse.axes[0]
    return 0.15 * size < blob.radius < 0.7 * size and math.dist((blob.x, blob.y), ellipse.center) < 0.5 * size


def _dark_blobs(tone: np.ndarray) -> list[Blob]:
    """The places that are darker than their surround in most directions, best first."""
    factor = max(round(math.sqrt(tone.size) / SEARCH_SIDE), 1)
    level = shrink(tone, factor)
    level = cv2.morphologyEx(level, cv2.MORPH_OPEN, np.ones((3, 3)))  # Takes out the glints.
    black, middle = np.sort(level, axis=None)[[0, level.size // 2]]
    blobs = []
    if middle == black:
        middle = level.max()
    while min(level.shape) > 3 * BLOB_RADII[0] and middle > black:
        # On this scale a step counts for more the darker it is, so that a faint pupil can outdo its iris.
        darkness = np.log(smooth(level, 0.6) - black + 0.15 * (middle - black))
        padded = cv2.copyMakeBorder(darkness, *[7] * 4, cv2.BORDER_REPLICATE)
        for radius in BLOB_RADII:
            inner, outer = (np.rint(share * radius * SPOKES).astype(np.int64) + 7 for share in (INNER, OUTER))
            scores = _blob_scores(padded, inner, outer, 7)
            for _ in range(2):
                _, score, _, (x, y) = cv2.minMaxLoc(scores)
                if score > 0:
                    blobs.append(Blob(score, enlarged(x, factor), enlarged(y, factor), radius * factor))
                cv2.circle(scores, (x, y), round(2 * radius), 0, cv2.FILLED)
        level, factor = shrink(level, 2), 2 * factor
    distinct: list[Blob] = []
    for blob in sorted(blobs, reverse=True):
        if all(math.dist(blob[1:], other[1:]) > 0.7 * min(blob.radius, other.radius) for other in distinct):
            distinct.append(blob)
    return distinct


@kernel(math=REORDERED)
def _blob_scores(padded: np.ndarray, inner: np.ndarray, outer: np.ndarray, margin: int) -> np.ndarray:
    """Over all spokes, the mean of a rise outwards that saturates, so that one stark side does not make a blob."""
    height, width = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin
    scores = np.zeros((height, width), np.float32)
    for y in range(height):
        centre, total = padded[y + margin, margin:], scores[y]
        for spoke in range(len(inner)):
            near, far = padded[y + inner[spoke, 1], inner[spoke, 0] :], padded[y + outer[spoke, 1], outer[spoke, 0] :]
            for x in range(width):
                rise = far[x] - max(near[x], centre[x])
                total[x] += rise / (abs(rise) + np.float32(0.25))
    return scores


def _measure(tone: np.ndarray, blob: Blob) -> Fit[Ellipse] | None:
    center = np.array([blob.x, blob.y])
    corner = np.maximum(center - MARGIN * blob.radius - 4, 0).astype(int)
    right, bottom = (center + MARGIN * blob.radius + 5).astype(int)
    factor = max(round(blob.radius / WORKING_RADIUS), 1)
    patch, radius = shrink(tone[corner[1] : bottom, corner[0] : right], factor), blob.radius / factor
    blur = max(BLUR_PER_RADIUS * radius, 0.8)
    patch, glints = _without_glints(patch, radius)
    edges = find_edges(patch, blur, strong=2.5)
    ellipse = Ellipse((center - corner + 0.5) / factor - 0.5, np.array([radius, radius]), 0.0)
    try:
        for reach, max_turn in ((0.5, 0.6), (0.25, 0.4)):
            rows = _rim_rows(edges, glints, ellipse, reach * radius, max_turn)
            rows = np.array(list(dict.fromkeys(rows[rows >= 0].tolist())), int)
            if len(rows) < FEWEST_POINTS:
                return None
            points = edges.points[rows]
            ellipse = fit(Ellipse, points, threshold=0.07 * radius + 0.3).model
        swell = 1 + (blur**2 + SCHARR_VARIANCE) / radius**2 / 2
        points = ellipse.center + swell * (points - ellipse.center)
        found = fit(Ellipse, enlarged(points, factor) + corner, threshold=(0.07 * radius + 0.3) * factor)
    except NoFit:
        return None
    seen = (_rim_rows(edges, glints, ellipse, 0.08 * radius + 0.4, 0.35) >= 0).mean()
    DEBUG["t"].append(
        (
            round(seen, 2),
            round(ellipse.axes[1] / ellipse.axes[0], 2),
            round(blob.score, 1),
            round(np.median(edges.strength[rows]) / edges.noise, 1),
        )
    )
    if seen < LEAST_SEEN or ellipse.axes[1] < LEAST_ROUNDNESS * ellipse.axes[0]:
        return None
    return allow_for_correlation(found, correlation_length(blur))


def _without_glints(patch: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut off the small bright spots, and tell where they were."""
    side = 2 * round(0.45 * radius) + 1
    low, high = np.sort(patch, axis=None)[[patch.size // 50, patch.size // 2]]
    opened = cv2.morphologyEx(patch, cv2.MORPH_OPEN, np.ones((side, side)))
    rise = patch - opened
    glints = rise > max(1.5 * (high - low), 4 * np.median(rise))
    return np.minimum(patch, opened + max(1.5 * (high - low), 4 * np.median(rise))), cv2.dilate(
        glints.view(np.uint8), np.ones((5, 5))
    )


def _rim_rows(edges: Edges, glints: np.ndarray, ellipse: Ellipse, reach: float, max_turn: float) -> np.ndarray:
    count = min(math.ceil(math.pi * ellipse.axes.sum()), 400)
    turn, circle = np.exp(1j * ellipse.angle), np.exp(np.arange(count) * (2j * math.pi / count))
    long, short = ellipse.axes
    places, outward = (
        turn * (long * circle.real + 1j * short * circle.imag),
        turn * (short * circle.real + 1j * long * circle.imag),
    )
    rows = edges.probe(
        ellipse.center + places.view(float).reshape(-1, 2),
        (outward / abs(outward)).view(float).reshape(-1, 2),
        reach,
        max_turn,
    )
    if len(edges):
        x, y = np.rint(edges.points[rows]).astype(int).T
        rows[glints[y, x] > 0] = -1
    return rows
