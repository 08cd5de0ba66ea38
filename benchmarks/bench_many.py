"""`fit_all` on matches and on real scans, beside Open3D."""

import numpy as np
import open3d
from harness import DATA, Row, timed

import inlier

KITTI_THRESHOLD = 0.08


def matches():
    for folder, scene, model in (
        ("adelaide_h", "oldclassicswing", "homography"),
        ("adelaide_f", "dinobooks", "fundamental"),
    ):
        table = np.loadtxt(DATA / folder / scene / "matches.csv", delimiter=",", skiprows=1)
        seconds, found = timed(lambda table=table, model=model: inlier.fit_all(model, table[:, :2], table[:, 2:4]))
        yield Row(f"Every {model}, {len(table)} matches", seconds, f"{len(found)} of {table[:, -1].max():.0f} found")


def as_cloud(points):
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))


def peel_planes(points, iterations):
    cloud, sizes = as_cloud(points), []
    open3d.utility.random.seed(0)
    for _ in range(5):
        members = cloud.segment_plane(KITTI_THRESHOLD, 3, iterations)[1]
        cloud, sizes = cloud.select_by_index(members, invert=True), [*sizes, len(members)]
    return sizes


def kitti():
    points = inlier.io.read_points(DATA / "clouds/kitti/000001.bin")
    seconds, found = timed(lambda: inlier.fit_all("plane", points, max_count=5), 1.0)
    ours = f"{len(found)} planes, road of {found[0].inlier_count:,} points"
    for iterations in (1000, 100):
        peer_seconds, sizes = timed(lambda iterations=iterations: peel_planes(points, iterations), 1.0)
        peer = f"Open3D segment_plane, 8 cm, {iterations} samples"
        yield Row("Up to five planes, KITTI frame", seconds, ours, peer, peer_seconds, f"road of {sizes[0]:,} points")


def room():
    points = inlier.io.read_points(DATA / "clouds/room/room_scan1.pcd")

    def patches():
        cloud = as_cloud(points)
        cloud.estimate_normals()
        return cloud.detect_planar_patches()

    (seconds, found), (peer_seconds, boxes) = timed(lambda: inlier.fit_all("plane", points), 1.0), timed(patches, 1.0)
    peer = "Open3D normals and detect_planar_patches"
    yield Row("Every plane, room scan", seconds, f"{len(found)} planes", peer, peer_seconds, f"{len(boxes)} patches")


def rows():
    yield from matches()
    yield from kitti()
    yield from room()
