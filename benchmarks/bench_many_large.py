"""`fit_all` on ten million points: twenty planes of 2 to 6 % each, and a fifth in clutter."""

import resource
import time

import numpy as np
from harness import Row

import inlier

CORES = 2
POINTS, PLANES, NOISE = 10_000_000, 20, 0.005


def scene(rng, count):
    points, start, normals = rng.uniform(0, 20, (count, 3)), 0, []
    for share in np.linspace(0.06, 0.02, PLANES):
        size, turn = round(share * count), np.linalg.qr(rng.normal(size=(3, 3)))[0]
        flat = np.column_stack([rng.uniform(-4, 4, (size, 2)), rng.normal(0, NOISE, size)])
        points[start : start + size] = flat @ turn + rng.uniform(4, 16, 3)
        start, normals = start + size, [*normals, turn[2]]
    return points, np.array(normals)


def rows():
    rng = np.random.default_rng(0)
    inlier.fit_all("plane", scene(rng, 100_000)[0]).summary()
    points, normals = scene(rng, POINTS)
    start = time.perf_counter()
    found = inlier.fit_all("plane", points)
    found.summary()
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    right = np.sum(np.abs(normals @ np.transpose([fit.model.normal for fit in found])).max(axis=1) > np.cos(1e-3))
    yield Row(
        "Every plane, ten million points, two cores", seconds, f"{len(found)} found, {right} of 20 true; {peak:.1f} GB"
    )
