import numpy as np
import pytest
from scipy.spatial import cKDTree

from inlier.linalg.neighbours import KdTree
from inlier.linalg.normals import estimate_normals, fit_patches
from inlier.linalg.voxels import thin, voxel_labels, voxel_size


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("size", [1, 5, 17, 3001])
@pytest.mark.parametrize("within", [np.inf, 0.35])
def test_neighbours_equal_scipys(dimension, size, within):
    rng = np.random.default_rng(size)
    points, queries = rng.normal(size=(size, dimension)).round(1), rng.normal(size=(200, dimension))
    tree, oracle = KdTree(points), cKDTree(points)
    for asked, (distances, rows) in ((queries, tree.nearest(queries, 7, within)), (points, tree.neighbours(7, within))):
        assert distances == pytest.approx(oracle.query(asked, 7, distance_upper_bound=within)[0])
        found = rows >= 0
        assert np.array_equal(found, np.isfinite(distances))
        assert np.linalg.norm(points[rows] - asked[:, None], axis=2)[found] == pytest.approx(distances[found])


def test_a_query_that_is_not_finite_and_an_empty_tree_have_no_neighbours():
    points = np.random.default_rng(0).normal(size=(100, 3))
    assert (KdTree(points).nearest([[np.nan, 0, 0], [0, np.inf, 0]], 2)[1] == -1).all()
    assert (KdTree(points[:0]).nearest(points, 2)[1] == -1).all()


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-60, 0), (1e60, 0), (1, 5e6)])
def test_patches_equal_the_svd(unit, offset):
    points = np.random.default_rng(0).normal(size=(300, 3)) * [1, 1, 0.2] * unit + offset
    rows = KdTree(points).neighbours(10)[1]
    patches = fit_patches(points, rows)
    _, singular, axes = np.linalg.svd(points[rows] - points[rows].mean(axis=1, keepdims=True))
    assert patches.spreads / unit == pytest.approx(singular[:, ::-1] / np.sqrt(10) / unit, rel=1e-6)
    assert np.abs((patches.normals * axes[:, 2]).sum(axis=1)) == pytest.approx(1)


@pytest.mark.parametrize("direction", [(0, 0, 0), (0, 0, 1), (1, 0, 0), (1, 2, 3)])
def test_points_on_a_line_get_a_unit_normal_across_it(direction):
    normals = estimate_normals(np.outer(np.arange(20.0), direction))
    assert np.linalg.norm(normals, axis=1) == pytest.approx(1)
    assert normals @ direction == pytest.approx(0, abs=1e-6)


def test_thinning_equals_grouping_by_cell():
    points = np.random.default_rng(0).normal(size=(150_000, 3), loc=[5e5, -4e6, 0])
    centroids, labels = thin(points, 0.1)
    cells = (np.floor(points / 0.1) - np.floor(points.min(axis=0) / 0.1)) @ [1e6, 1e3, 1]
    assert len(centroids) == len(np.unique(cells)) == len(np.unique(cells + 1j * labels))
    assert centroids[labels[0]] == pytest.approx(points[cells == cells[0]].mean(axis=0), abs=1e-8)


@pytest.mark.parametrize("shape", [(1, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_voxel_size_gives_the_count_despite_far_strays(shape):
    points = np.random.default_rng(0).uniform(size=(50_000, 3)) * shape * 1e-4
    points[:3] = 1e30
    assert voxel_labels(points, voxel_size(points, 2000))[1] == pytest.approx(2000, rel=0.2)
