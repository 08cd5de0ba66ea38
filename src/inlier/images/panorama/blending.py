"""Multi-band blending (Burt and Adelson 1983), as a correction to each image at the resolution of the cells.

Blending is linear, so the blend equals the hard-cut mosaic plus the blend of each image's difference from it.
All bands coarser than a cell are mixed here; finer ones cross over at the seam while the images are painted.
No pyramid of the full-size panorama is ever held.
"""

from collections.abc import Sequence
from concurrent.futures import Executor

import numpy as np

from inlier.images.panorama.layers import Grid, Layer
from inlier.images.reading import cv2

MAX_DIFFERENCE = 0.15  # Of white. More is a moving thing, not light, and would glow through as a ghost.
TINY = 1e-6


def blend(
    grid: Grid,
    layers: Sequence[Layer],
    owners: np.ndarray,
    mosaic: np.ndarray,
    levels: int,
    white: float,
    pool: Executor,
) -> list[np.ndarray]:
    """For each layer, what to add to its colours to make them those of the blend."""

    def split(image: int) -> tuple[np.ndarray, list[np.ndarray]]:
        layer = layers[image]
        window = layer.window(owners)
        difference = (layer.colours - mosaic[window]).clip(-MAX_DIFFERENCE * white, MAX_DIFFERENCE * white)
        return _weighted_bands(difference, layer.usable, owners[window] == image, levels)

    sums = [grid.zeros(np.float32, (mosaic.shape[2] + 1,), level) for level in range(levels + 1)]
    differences = []
    for layer, (difference, bands) in zip(layers, pool.map(split, range(len(layers))), strict=True):
        differences.append(difference)
        for level, (total, band) in enumerate(zip(sums, bands, strict=True)):
            total[layer.window(total, level)] += band
    mixed = _normalised(sums.pop())
    while sums:
        wrapped = np.concatenate([mixed[:, -1:], mixed, mixed[:, :1]], axis=1)
        mixed = cv2.pyrUp(wrapped)[:, 2:-2] + _normalised(sums.pop())
    return [mixed[layer.window(mixed)][..., :-1] - own for layer, own in zip(layers, differences, strict=True)]


def _weighted_bands(
    difference: np.ndarray, usable: np.ndarray, owned: np.ndarray, levels: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The difference where usable, and its bands times the blurred ownership, which is their last channel."""
    known = cv2.merge([*cv2.split(difference), np.ones(usable.shape, np.float32)])
    known = cv2.copyTo(known, usable.view(np.uint8))
    finest, weight, bands = known[..., :-1], owned.astype(np.float32), []
    smooth = known
    for _ in range(levels):
        known = cv2.pyrDown(known)
        smoother = _normalised(known)  # Averages over usable cells only, so the image's edge leaves no step.
        bands.append(_weighted(smooth - cv2.pyrUp(smoother), weight))
        smooth, weight = smoother, cv2.pyrDown(weight)
    return finest, [*bands, _weighted(smooth, weight)]


def _weighted(band: np.ndarray, weight: np.ndarray) -> np.ndarray:
    band[..., -1] = 1
    return band * cv2.merge([weight] * band.shape[2])


def _normalised(weighted: np.ndarray) -> np.ndarray:
    return weighted * cv2.merge([1 / (weighted[..., -1] + TINY)] * weighted.shape[2])
