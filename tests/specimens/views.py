import numpy as np
from scipy.spatial.transform import Rotation

from specimens import BOX, Specimen, unit_vector
from specimens.basic import collinear_matches

K = np.array([[900.0, 0, 510], [0, 920, 490], [0, 0, 1]])
K2 = np.array([[1000.0, 0.5, 480], [0, 990, 505], [0, 0, 1]])
LENS = np.array([-0.2, 0.05, 0.002, -0.001, 0.01])


def project(points, camera=K):
    return (points @ camera.T)[:, :2] / points[:, 2:]


def in_view(rng, n, near=4.0, far=10.0):
    """Points that fill the image of the camera `K`."""
    pixels = np.column_stack([rng.uniform(0, BOX, (n, 2)), np.ones(n)])
    return pixels @ np.linalg.inv(K).T * rng.uniform(near, far, (n, 1))


def motion(rng):
    return Rotation.from_rotvec(0.2 * unit_vector(rng, 3)).as_matrix(), unit_vector(rng, 3)


def two_views(rng, n, baseline=1.5):
    (rotation, translation), points = motion(rng), in_view(rng, n)
    return project(points), project(points @ rotation.T + baseline * translation, K2)


def pixels_and_points(rng, n, distortion=None):
    rotation, seen = Rotation.random(random_state=rng).as_matrix(), in_view(rng, n, 600, 1400)
    pixels = project(seen)
    if distortion is not None:
        import cv2

        pixels = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), K, distortion)[0][:, 0]
    return pixels, (seen - [0, 0, 1000]) @ rotation + BOX / 2


def points_on_a_line(rng):
    points = np.outer(rng.uniform(-1, 1, 50), [1, 2, 0.5]) + np.array([0, 0, 8])
    return project(points), points


CALIBRATED = {"options": {"K": K, "K2": K2}, "movable": (), "residual_scales": False}
RESECTED = {"sample_size": 3, "noisy": (0,), "movable": (1,), "residual_scales": False}
SPECIMENS = [
    Specimen("fundamental", "fundamental", two_views, 7, collinear_matches),
    Specimen("relative_pose", "relative_pose", two_views, 5, collinear_matches, **CALIBRATED),
    Specimen(
        "pure_rotation",
        "pure_rotation",
        lambda rng, n: two_views(rng, n, baseline=0.0),
        2,
        lambda rng: (np.full((50, 2), 3.3),) * 2,
        **CALIBRATED,
    ),
    Specimen(
        "absolute_pose", "absolute_pose", pixels_and_points, degenerate=points_on_a_line, options={"K": K}, **RESECTED
    ),
    Specimen(
        "absolute_pose_lens",
        "absolute_pose",
        lambda rng, n: pixels_and_points(rng, n, LENS),
        options={"K": K, "distortion": LENS},
        **RESECTED,
    ),
]


def scene(seed, n, *, flat=0, far=0, wrong=0, noise=0.5, baseline=1.5, direction=None):
    """Two views of `n` points in depth, `flat` on a plane and `far` at infinity, then `wrong` matches.

    Returns the noisy matches, exact ones from all over the view, and the true rotation and unit translation.
    """
    rng = np.random.default_rng(seed)
    rotation, translation = motion(rng)
    translation = translation if direction is None else np.array(direction) / np.linalg.norm(direction)
    rays, normal = in_view(rng, flat, 1, 1), np.append(rng.uniform(-0.4, 0.4, 2), 1)
    points = np.vstack([in_view(rng, n), 7 * rays / (rays @ normal)[:, None], in_view(rng, far, 1e9, 1e9)])
    matches, exact = (
        np.hstack([project(part), project(part @ rotation.T + baseline * translation, K2)])
        for part in (points, in_view(rng, 200))
    )
    matches = np.vstack([matches + rng.normal(0, noise, matches.shape), rng.uniform(0, BOX, (wrong, 4))])
    return (matches[:, :2], matches[:, 2:]), (exact[:, :2], exact[:, 2:]), rotation, translation
