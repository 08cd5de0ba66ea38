"""Registration beside Open3D's FPFH, RANSAC and ICP, and reading ten million points."""

import tempfile
from pathlib import Path

import numpy as np
import open3d
from harness import DATA, Row, timed
from scipy.spatial.transform import Rotation

import inlier

# Open3D needs a voxel size in metres. Its tutorial's other distances follow from it.
VOXELS = (1.0, 0.5, 0.25)
LARGE = 10_000_000


def with_open3d(source, target, voxel):
    """The recipe of Open3D's tutorial on global registration, but with ICP on the thinned clouds, which is quicker."""
    methods, near = open3d.pipelines.registration, open3d.geometry.KDTreeSearchParamHybrid
    open3d.utility.random.seed(0)
    clouds = [open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)) for points in (source, target)]
    clouds = [cloud.voxel_down_sample(voxel) for cloud in clouds]
    for cloud in clouds:
        cloud.estimate_normals(near(2 * voxel, 30))
    rough = methods.registration_ransac_based_on_feature_matching(
        *clouds,
        *(methods.compute_fpfh_feature(cloud, near(5 * voxel, 100)) for cloud in clouds),
        mutual_filter=True,
        max_correspondence_distance=1.5 * voxel,
        checkers=[
            methods.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            methods.CorrespondenceCheckerBasedOnDistance(1.5 * voxel),
        ],
        criteria=methods.RANSACConvergenceCriteria(100_000, 0.999),
    )
    to_plane = methods.TransformationEstimationPointToPlane()
    return methods.registration_icp(*clouds, voxel, rough.transformation, to_plane).transformation


def error(matrix, truth):
    gap = matrix @ np.linalg.inv(truth)
    return (
        f"{np.degrees(Rotation.from_matrix(gap[:3, :3]).magnitude()):.2f}°, {100 * np.linalg.norm(gap[:3, 3]):.1f} cm"
    )


def registration_rows():
    folder = DATA / "clouds/lidar_pair"
    source, target = (inlier.io.read_points(folder / f"{name}.ply") for name in ("source", "target"))
    away = inlier.Rigid.from_parts(rotation=[1.1, -2.0, 0.7], translation=[12, -7, 4])
    source, target = away(source[source.any(axis=1)]), target[target.any(axis=1)]
    truth = np.loadtxt(folder / "T_target_source.txt") @ away.inverse().matrix
    seconds, fit = timed(lambda: inlier.clouds.register(source, target))
    for voxel in VOXELS:
        peer_seconds, matrix = timed(lambda voxel=voxel: with_open3d(source, target, voxel), budget=1.5)
        job, peer = "Register two lidar scans of 64,000 points", f"Open3D, voxels of {voxel} m"
        yield Row(job, seconds, error(fit.model.matrix, truth), peer, peer_seconds, error(matrix, truth))


def reading_rows():
    points = np.random.default_rng(0).random((LARGE, 3), np.float32)
    for kind in ("ply", "pcd"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"large.{kind}")
            inlier.io.write_points(path, points)
            seconds, ours = timed(lambda path=path: inlier.io.read_points(path), budget=5, most=7)
            peer_seconds, theirs = timed(lambda path=path: np.asarray(open3d.io.read_point_cloud(path).points))
        misses = (f"{np.abs(read - points).max():g}" for read in (ours, theirs))
        yield Row(
            f"Read ten million points, binary {kind.upper()}",
            seconds,
            next(misses),
            "Open3D",
            peer_seconds,
            next(misses),
        )


def rows():
    yield from registration_rows()
    yield from reading_rows()
