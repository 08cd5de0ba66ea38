import numpy as np
import pytest
import skimage.data
import skimage.measure
import skimage.morphology
from detect import drawings
from numpy.testing import assert_allclose, assert_array_equal

from inlier.images import contours
from inlier.images.detection.skeletons import thin


@pytest.mark.parametrize(
    "scene",
    [
        {},
        {"taper": False, "contrast": -20},
        {"contrast": 60, "noise": 20},
        {"width": 4, "taper": False, "contrast": -30},
        {"width": 24, "count": 2, "length": (200, 300)},
        {"noise": 0},
        {"count": 12, "gap": 4},
    ],
)
def test_worms_are_counted_and_measured(scene):
    image, lengths = drawings.worms(12, **scene)
    assert_allclose([worm.length for worm in contours(image)], np.sort(lengths)[::-1], rtol=0.03)


def rods(*ends, width=8, size=(200, 260)):
    pixels = np.indices(size)[::-1].transpose(1, 2, 0) @ (1, 1j)
    depth = [width / 2 - abs(pixels - a - ((pixels - a) / (b - a)).real.clip(0, 1) * (b - a)) for a, b in ends]
    return drawings.photograph(150 - 70 * drawings.cover(np.max(depth, axis=0)), np.random.default_rng(0), 5, 0.3)


def test_the_outline_midline_and_width_of_a_rod():
    (rod,) = contours(rods((30 + 50j, 190 + 170j)))
    assert abs(rod.length - 208) < 2 * rod.length_stderr < 4
    assert abs(rod.width - 8) < 3 * rod.width_stderr < 0.2
    assert abs(((rod.midline @ (1, 1j) - (30 + 50j)) / (0.8 + 0.6j)).imag).mean() < 0.15
    assert_array_equal(rod.outline[0], rod.outline[-1])
    assert skimage.measure.grid_points_in_poly((260, 200), rod.outline).sum() == pytest.approx(
        1600 + 16 * np.pi, rel=0.02
    )


@pytest.mark.parametrize("degrees", [30, 50, 90])
def test_crossing_rods_stay_two(degrees):
    arm = 70 * np.exp(1j * np.radians(degrees))
    found = contours(rods((30 + 100j, 230 + 100j), (130 + 100j - arm, 130 + 100j + arm)))
    assert_allclose([rod.length for rod in found], [208, 148], rtol=0.02)


def test_a_branch_ends_at_its_trunk():
    found = contours(rods((30 + 50j, 230 + 50j), (120 + 50j, 170 + 150j)))
    assert_allclose([rod.length for rod in found], [208, 110], rtol=0.05)


def test_specks_and_discs_are_not_elongated():
    assert len(contours(rods((30 + 50j, 230 + 60j), (60 + 150j, 61 + 150j), (160 + 150j, 168 + 155j)))) == 1
    assert contours(skimage.data.coins()) == []


def test_the_vessels_of_a_retina_are_darker_than_their_sides():
    image = skimage.data.retina()[100:1300:2, 20:900:2]
    vessels = contours(image)
    assert len(vessels) > 15 and vessels[0].length > 300
    green = lambda points: image[(*points.clip(0, (439, 599)).round().astype(int).T[::-1], 1)].mean()  # noqa: E731
    assert np.mean([green(vessel.midline) < green(vessel.outline) for vessel in vessels]) > 0.95


def test_thinning_matches_scikit_image():
    mask = np.pad(skimage.data.binary_blobs(100, rng=0), 1)
    assert_array_equal(thin(mask.astype(np.uint8)), skimage.morphology.thin(mask))
