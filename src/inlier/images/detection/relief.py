"""Thin objects lifted off an unevenly lit ground, whether they are light or dark, and whatever their width."""

import math
from dataclasses import dataclass

import numpy as np

from inlier.images.detection.skeletons import thin
from inlier.images.detection.tones import shrink, smooth
from inlier.images.reading import cv2

SURVEY_PIXELS = 1_000_000
GROUND_SIDE, GROUND_WINDOW = 72, 17  # The first ground is a median over about a quarter of the image's side.
SURVEY_BLUR = 1.5
WORKING_WIDTH = 10.0  # Wider objects are shrunk to between this and twice this.
WEAK_DEVIATIONS, STRONG_DEVIATIONS = 3.0, 6.0
CLEAR_DEVIATIONS = 20.0
BLUR_PER_WIDTH = (0.25, 0.13)  # For faint objects, and for clear ones.
LEAST_NOISE_SHARE = 0.025  # Of the greatest contrast: in a clean image, what is this faint is shading.
RIM_HEIGHT = 0.45  # Of the highest point nearby.
TILE = 32
QUARTILES_APART = 1.349  # In deviations of a normal law.


@dataclass(frozen=True)
class Relief:
    """An image shrunk by `factor`, in which the objects are light.

    `height` is their contrast with the ground, in deviations of the noise. `mask` is 1 on them, and 0 along the frame.
    """

    tone: np.ndarray
    height: np.ndarray
    mask: np.ndarray
    half_widths: np.ndarray
    factor: int
    blur: float


def find_relief(tone: np.ndarray) -> Relief | None:
    """Survey the image for the objects' polarity and width, then take out all that is wider than they are."""
    coarseness = math.ceil(math.sqrt(tone.size / SURVEY_PIXELS))
    small = shrink(tone, coarseness)
    height = _in_deviations(smooth(small, SURVEY_BLUR) - _median_ground(small))
    surveys = {sign: _survey(sign * height) for sign in (-1, 1)}
    sign = max(surveys, key=lambda sign: np.square(np.minimum(surveys[sign][0], CLEAR_DEVIATIONS)).sum())
    heights, widths = surveys[sign]
    if not len(heights):
        return None
    factor = max(int(coarseness * np.median(widths) / WORKING_WIDTH), 1)
    typical, widest = np.percentile(widths, [50, 90]) * coarseness / factor
    blur_per_width = np.interp(np.median(heights), (STRONG_DEVIATIONS, CLEAR_DEVIATIONS), BLUR_PER_WIDTH)
    tone, blur = sign * shrink(tone, factor), max(float(typical * blur_per_width), 0.8)
    smoothed, side = smooth(tone, blur), 2 * round(min(1.3 * widest, 2.2 * typical)) + 9
    # An opening follows a step or a slope of the ground exactly, but keeps nothing thinner than its window.
    padded = cv2.copyMakeBorder(smoothed, *[side] * 4, cv2.BORDER_REPLICATE)
    height = _in_deviations(cv2.morphologyEx(padded, cv2.MORPH_TOPHAT, _disc(side))[side:-side, side:-side])
    mask = _outline(height, typical)
    return Relief(tone, height, mask, _half_widths(mask), factor, blur)


def _disc(side: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))


def _median_ground(tone: np.ndarray) -> np.ndarray:
    from scipy import ndimage

    small = shrink(tone, min(math.sqrt(tone.size) / GROUND_SIDE, min(tone.shape) / 2))
    ground = smooth(ndimage.median_filter(small, GROUND_WINDOW, mode="nearest"), 1.0)
    return cv2.resize(ground, tone.shape[::-1], interpolation=cv2.INTER_LINEAR)


def _in_deviations(height: np.ndarray) -> np.ndarray:
    """Scale by the noise of a typical tile, which neither a crowd of objects nor a blank border sways."""
    rows, columns = (max(side // TILE, 1) for side in height.shape)
    tall, wide = height.shape[0] // rows, height.shape[1] // columns
    tiles = height[: rows * tall, : columns * wide].reshape(rows, tall, columns, wide)[:, ::2, :, ::2]
    low, middle, high = np.percentile(tiles, [25, 50, 75], axis=(1, 3))
    level = np.median(middle)
    greatest = np.percentile(abs(tiles - level), 99.8) or abs(height - level).max()
    noise = max(np.median(high - low) / QUARTILES_APART, LEAST_NOISE_SHARE * greatest)
    return (height - np.float32(level)) / np.float32(noise or 1)


def _survey(height: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The height and the width of light things, at each point of their skeleton."""
    mask = _outline(height, 2 * SURVEY_BLUR + 4)
    on = thin(mask) > 0
    return height[on], 2 * _half_widths(mask)[on]


def _outline(height: np.ndarray, width: float) -> np.ndarray:
    peaks = cv2.dilate(height, _disc(2 * round(0.6 * width) + 1))
    mask = (height > np.maximum(RIM_HEIGHT * peaks, WEAK_DEVIATIONS)).view(np.uint8)
    count, labels = cv2.connectedComponents(mask)
    is_strong = np.bincount(labels[height > STRONG_DEVIATIONS], minlength=count) > 2
    mask &= is_strong[labels]
    # Fill the specks of noise, and the light gut of a worm or the gleam on a vessel, but not a real loop.
    count, labels = cv2.connectedComponents(1 - mask, connectivity=4)
    is_roomy = np.bincount(labels[_half_widths(1 - mask) > 0.3 * width + 0.5], minlength=count) > 0
    mask |= ~is_roomy[labels]
    mask[[0, -1]] = mask[:, [0, -1]] = 0
    return mask


def _half_widths(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(mask, cv2.DIST_L2, 5)
