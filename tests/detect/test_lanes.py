import numpy as np
import pytest
import skimage.data
from detect import drawings, scoring

from inlier.images import lanes


@pytest.mark.parametrize("window", [np.s_[:, :], np.s_[:, ::-1], np.s_[120:, 60:-140]])
def test_reference_roads(data, window):
    roads = scoring.labelled_roads(data)
    errors = [
        scoring.own_lane_errors([f.model for f in lanes(image[window])], labels[window]) for image, labels in roads
    ]
    assert np.mean(errors) < 10


def test_the_own_lane_of_each_motorway_lies_on_its_paint(data):
    from PIL import Image

    for path in sorted((data / "lanes" / "udacity").iterdir()):
        image = np.asarray(Image.open(path))
        height, width = image.shape[:2]
        lines = [line.model for line in lanes(path)]
        feet = np.array([line(0.9 * height) for line in lines]) / width
        assert (np.diff(feet) > 0).all()
        left, right = np.flatnonzero((feet > 0.1) & (feet < 0.9))
        rows = np.arange(round(0.66 * height), round(0.92 * height))
        for line in lines[left], lines[right]:
            on, before, after = (image[rows, (line(rows) + step).astype(int)].astype(int) for step in (0, -22, 22))
            gain = (on - np.maximum(before, after)) @ (1, 0, 0) + np.maximum((on - before) @ (1, 0, -1), 0)
            assert (gain > 35).sum() >= 5, path.name


@pytest.mark.parametrize(("bend", "shift"), [(0, 0), (0.004, 0.4), (-0.006, -0.5)])
@pytest.mark.parametrize("size", [(360, 640), (600, 800)])
def test_drawn_lines_are_followed_through_their_gaps(bend, shift, size):
    image, truth = drawings.road(0, bend, shift, size=size)
    found = lanes(image)
    assert len(found) == 3
    for line, true_line in zip(found, truth, strict=True):
        rows = np.linspace(line.data[0].min(), size[0] - 1, 50)
        assert abs(line.model(rows) - true_line(rows)).max() < size[0] / 15
        rows = rows[abs(true_line(rows) / size[1] - 0.5) < 0.5]
        assert abs(line.model(rows) - true_line(rows)).mean() < size[0] / 150
        assert np.isfinite(line.band(rows)).all()


@pytest.mark.parametrize("name", ["grass", "brick", "coins", "camera", "astronaut", "rocket", "coffee"])
def test_other_photographs_have_no_lanes(name):
    assert lanes(getattr(skimage.data, name)()) == []


def test_an_unpainted_road_has_no_lanes():
    assert lanes(drawings.road(0, paint=False)[0]) == []
