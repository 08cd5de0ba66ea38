"""Batches on two cores, growth with the number of rows, and a fit larger than its workers' memory."""

import time

import dask.array
import numpy as np
from bench_homography import draw
from dask.distributed import Client, LocalCluster
from harness import Row, timed

import inlier

CORES = 2
NORMAL = np.array([-0.3, 0.2, 1.0]) / np.linalg.norm([-0.3, 0.2, 1.0])


def plane_rows(count, seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-50, 50, (count, 3))
    on_plane = points[: count * 6 // 10]
    on_plane[:, 2] = 0.3 * on_plane[:, 0] - 0.2 * on_plane[:, 1]
    on_plane += rng.normal(0, 0.05, on_plane.shape)
    return points


def deviation(fit):
    return f"{np.abs((fit.model.normal - NORMAL) / fit.stderr[:3]).max():.1f} standard errors"


def rows():
    rng = np.random.default_rng(2027)
    for n, share, count in ((100, 0.6, 2000), (500, 0.4, 1000), (2000, 0.25, 400)):
        problems = [draw(rng, n, share)[:2] for _ in range(count)]
        one, two = (timed(lambda w=w, p=problems: inlier.fit_batch("homography", p, w), 1.5)[0] for w in (1, 2))
        yield Row(f"Batch of {count:,} homographies of {n:,} matches, 2 cores", two, "same bits", "1 core", one)
    for count in (10**5, 10**6, 10**7):
        points = plane_rows(count, 0)
        seconds, fit = timed(lambda points=points: inlier.fit("plane", points), budget=4, most=15)
        yield Row(f"Plane in {count:,} points, no threshold, 2 cores", seconds, deviation(fit))
    parts = [dask.array.from_delayed(dask.delayed(plane_rows)(10**6, seed), (10**6, 3), float) for seed in range(100)]
    settings = {"threads_per_worker": 1, "memory_limit": "1GB", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):
        start = time.perf_counter()
        fit = inlier.fit("plane", dask.array.concatenate(parts))
        yield Row("Plane in 100 million points, two Dask workers of 1 GB", time.perf_counter() - start, deviation(fit))
