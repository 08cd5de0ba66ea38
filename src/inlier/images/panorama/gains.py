"""Exposure, white balance and vignetting, from the colours that two images give to the same spot.

In logarithms, a colour is the scene's own, less the image's gain, less `falloff` times the squared distance from
the image's centre. Medians keep moving things out of it.
"""

from collections.abc import Sequence

import numpy as np

from inlier.compiled import kernel, routine
from inlier.images.panorama.photos import Photo
from inlier.images.panorama.rig import Rig
from inlier.images.panorama.sparse import solve_blocks
from inlier.images.pyramid import reduction
from inlier.images.reading import cv2

SIDE = 28
DARKEST, BRIGHTEST = 0.04, 0.97  # Of white. Beyond these, noise and clipping hide the gain.
MIN_SAMPLES = 8
FALLOFF_ROUNDS = 5
FALLOFF_RANGE = (0.0, 1.0)
FALLOFF_DEVIATION = 0.2
ERROR_INFLATION = 8.0  # Nearby samples share their errors.
FINEST_ERROR = 0.003
UNIT_GAIN_WEIGHT = 1e-4  # Just enough to fix the overall level.
MEAN_SQUARED_RADIUS = 1 / 3  # Over any rectangle, in centred units.
_SPOTS = np.stack(np.meshgrid(*[np.linspace(-0.96, 0.96, SIDE, dtype=np.float32)] * 2), axis=2).reshape(-1, 2)


def estimate_gains(
    rig: Rig, ends: np.ndarray, photos: Sequence[Photo], thumbnails: Sequence[np.ndarray], white: float
) -> tuple[np.ndarray, float]:
    """Gains (images, channels) at the images' centres, which keep the overall brightness, and the shared falloff."""
    samples = [_compare(rig, pair, photos, thumbnails, white) for pair in ends.tolist()]
    usable = [len(ratios) >= MIN_SAMPLES for ratios, _ in samples]
    samples = [sample for sample, is_usable in zip(samples, usable, strict=True) if is_usable]
    channels = thumbnails[0].shape[2]
    if not samples:
        return np.ones((len(photos), channels)), 0.0
    falloff = _falloff(samples)
    weights = np.sqrt([len(ratios) for ratios, _ in samples])
    offsets = np.array([np.median(ratios + falloff * radii[:, None], axis=0) for ratios, radii in samples])
    right = np.zeros((len(photos), channels))
    np.add.at(right, ends[usable], (weights[:, None] * offsets)[:, None] * [[-1], [1]])
    blocks = weights[:, None, None] * [[1, -1], [-1, 1]]
    logs = solve_blocks(blocks, ends[usable], np.full(len(photos), UNIT_GAIN_WEIGHT), right)
    return np.exp(logs - falloff * MEAN_SQUARED_RADIUS), falloff


@routine(inline=True)
def exposed(colour: np.float32, gain: np.float32, inverse_white: np.float32) -> np.float32:
    """A colour times a gain, bent near white so that highlights neither burn out nor turn grey."""
    one, linear = np.float32(1), colour * gain
    before, after = _eighth_power(colour * inverse_white), _eighth_power(linear * inverse_white)
    brightened = linear / np.sqrt(np.sqrt(np.sqrt(one + max(after - before, np.float32(0)))))
    return brightened + max(one - gain, np.float32(0)) * colour * before * before


@routine(inline=True)
def _eighth_power(value: np.float32) -> np.float32:
    square = value * value
    return (square * square) * (square * square)


@kernel
def expose(colours: np.ndarray, gains: np.ndarray, inverse_white: np.float32) -> None:
    """Apply gains to colours, both flat, in place."""
    for index in range(len(colours)):
        colours[index] = exposed(colours[index], gains[index], inverse_white)


def inverse_white(dtype: np.dtype) -> np.float32:
    """Floats have no white at which they clip, so gains on them stay linear."""
    return np.float32(1 / np.iinfo(dtype).max if dtype.kind == "u" else 0)


def _compare(
    rig: Rig, pair: list[int], photos: Sequence[Photo], thumbnails: Sequence[np.ndarray], white: float
) -> tuple[np.ndarray, np.ndarray]:
    """At spots of an overlap, the log ratio of the colours and the difference of the squared radii."""
    first, second = pair
    here = _SPOTS * photos[first].half_size
    there = rig.seen(second, rig.rays(first, here))
    inside = (np.abs(there) < 0.96 * photos[second].half_size).all(axis=1)
    if not inside.any():
        return np.empty((0, 1)), np.empty(0)
    points, colours = np.array([here[inside], there[inside]], np.float32), []
    for image, spots in zip(pair, points, strict=True):
        small = photos[image].thumbnail
        places = photos[image].in_pixels(spots, reduction(small))[None]
        found = cv2.remap(thumbnails[image], places, None, cv2.INTER_LINEAR).reshape(len(spots), -1)
        if small.opaque is not None:
            found *= (cv2.remap(small.opaque.view(np.uint8), places, None, cv2.INTER_NEAREST) > 0).T
        colours.append(found)
    both = np.array(colours)
    if any(photos[image].thumbnail.pixels.ndim == 2 for image in pair):  # A grey image says nothing of hue.
        both[:] = both.mean(axis=2, keepdims=True)
    sound = ((both > DARKEST * white) & (both < BRIGHTEST * white)).all(axis=(0, 2))
    radii = (points[:, sound] ** 2).sum(axis=2)
    return np.log(both[0, sound] / both[1, sound]), radii[0] - radii[1]


def _falloff(samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """The slope of the ratios against the radii within overlaps, under a Cauchy loss."""
    overlaps = np.repeat(np.arange(len(samples)), [len(radii) for _, radii in samples])
    ratios = np.concatenate([ratios.mean(axis=1) for ratios, _ in samples])
    radii = np.concatenate([radii for _, radii in samples])
    weights, falloff = np.ones(len(radii)), 0.0
    for _ in range(FALLOFF_ROUNDS):
        totals = np.bincount(overlaps, weights)
        y, x = (values - (np.bincount(overlaps, weights * values) / totals)[overlaps] for values in (ratios, radii))
        scale = max(float(np.median(np.abs(y + falloff * x))), FINEST_ERROR)
        weights = 1 / (1 + ((y + falloff * x) / (2 * scale)) ** 2)
        falloff = -(weights * x) @ y / ((weights * x) @ x + (ERROR_INFLATION * scale / FALLOFF_DEVIATION) ** 2)
    return float(np.clip(falloff, *FALLOFF_RANGE))
