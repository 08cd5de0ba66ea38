"""Pictures of what was found, drawn over the image."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from inlier.fitting.result import Fit
from inlier.images.detection.blobs import directions
from inlier.images.detection.tones import shrink
from inlier.images.detection.worms import Contour
from inlier.images.reading import ImageLike, read_image
from inlier.plots import style

SHOWN_PIXELS = 4_000_000
MOST_NUMBERS = 60


def overlay(image: ImageLike | None, found: Fit[Any] | Iterable[Fit[Any] | Contour], ax: Any = None) -> Any:
    """Draw a result of `pupil`, `lanes`, `circles` or `contours` over its image, and return the Matplotlib axes.

    Up to 60 objects are numbered from 1, as in the tables of `inlier detect`.
    """
    ax, items = image_axes(ax), [found] if isinstance(found, Fit) else list(found)
    if image is not None:
        show_image(ax, image)
    for number, item in enumerate(items, 1):
        if isinstance(item, Contour):
            draw_contour(ax, item)
            label_at = item.midline[0]
        else:
            curve = curve_of(item.model, item.data[0] if item.data else np.zeros(1))
            draw_curve(ax, curve)
            label_at = curve[3 * len(curve) // 4] if item.model.family == "regression" else curve.mean(axis=0)
        if 1 < len(items) <= MOST_NUMBERS:
            box = {"facecolor": "black", "alpha": 0.55, "pad": 1, "linewidth": 0}
            ax.text(*label_at, number, color="white", size=7, ha="center", va="center", bbox=box, clip_on=True)
    return ax


def image_axes(ax: Any) -> Any:
    """The given axes or new ones, with square pixels and y down."""
    ax = style.axes(ax)
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    return ax


def show_image(ax: Any, image: ImageLike) -> None:
    """Show an image in its own pixels' coordinates, stretched so that a dim one can be seen."""
    picture = read_image(image)
    width, height = picture.size
    pixels = shrink(picture.pixels, min(math.sqrt(width * height / SHOWN_PIXELS), width, height)).astype(float)
    low, high = np.percentile(pixels, [0.1, 99.0])
    if low == high:
        low, high = pixels.min(), pixels.max()
    shown = np.clip((pixels - low) / (high - low or 1), 0, 1)
    ax.imshow(shown, cmap="gray", vmin=0, vmax=1, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    ax.grid(False)
    ax.set_autoscale_on(False)


def curve_of(model: Any, rows: np.ndarray) -> np.ndarray:
    """Points along a circle or an ellipse, or along a lane line over the image's `rows`."""
    if model.family == "regression":
        y = np.linspace(rows.min(), rows.max(), 60)
        return np.column_stack([model(y), y])
    axes, angle = (model.axes, model.angle) if model.name == "ellipse" else (model.radius, 0.0)
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    return (model.center + directions(90) * axes @ turn)[np.arange(91) % 90]


def draw_curve(ax: Any, curve: np.ndarray) -> None:
    ax.plot(*curve.T, color=style.VERMILION, linewidth=1.5)


def draw_contour(ax: Any, contour: Contour) -> Any:
    ax.plot(*contour.outline.T, color=style.SKY, linewidth=0.7)
    ax.plot(*contour.midline.T, color=style.VERMILION, linewidth=0.9)
    return ax
