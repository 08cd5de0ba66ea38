"""Homographies: synthetic matches with 1 px of noise, and real pairs. Every peer runs at confidence 0.99."""

import cv2
import numpy as np
import poselib
import pydegensac
from harness import DATA, Row, timed

import inlier

THRESHOLD, MOST_TRIALS, PROBLEMS = 3.0, 200_000, 8
SETTINGS = [(100, 0.6), (500, 0.6), (500, 0.25), (2000, 0.6), (2000, 0.25), (2000, 0.12), (20000, 0.6), (20000, 0.12)]
ACCURATE = 1.5  # A peer competes if its error is within this factor of the best peer's.


def opencv(method):
    return lambda src, dst, limit: cv2.findHomography(src, dst, method, limit, maxIters=MOST_TRIALS, confidence=0.99)[0]


def pose_lib(src, dst, limit):
    settings = {"max_reproj_error": limit, "success_prob": 0.99, "max_iterations": MOST_TRIALS, "min_iterations": 10}
    return poselib.estimate_homography(src, dst, settings)[0]


PEERS = {name: opencv(getattr(cv2, name)) for name in ("USAC_FAST", "USAC_DEFAULT", "USAC_MAGSAC")} | {
    "PoseLib": pose_lib
}
REAL_PEERS = {
    "USAC_MAGSAC": PEERS["USAC_MAGSAC"],
    "PoseLib": lambda src, dst, limit: poselib.estimate_homography(src, dst, {"max_reproj_error": limit})[0],
    "pydegensac": lambda src, dst, limit: pydegensac.findHomography(src, dst, limit)[0],
}


def ours(src, dst, limit):
    return inlier.fit("homography", src, dst, threshold=limit).model.matrix


def draw(rng, n, share):
    """Matches, and exact ones to check on."""
    truth = inlier.Homography(np.eye(3) + rng.normal(size=(3, 3)) * [[0.1, 0.1, 50], [0.1, 0.1, 50], [1e-4, 1e-4, 0]])
    src, check = rng.uniform(0, 1000, (n, 2)), rng.uniform(0, 1000, (200, 2))
    is_inlier = rng.permutation(n)[:, None] < share * n
    return src, np.where(is_inlier, rng.normal(truth(src)), rng.uniform(0, 1000, (n, 2))), (check, truth(check))


def measure(estimator, problems, limit):
    """Seconds a problem, and the mean error in px, capped at 10."""
    seconds, matrices = timed(lambda: [estimator(src, dst, limit) for src, dst, _ in problems], budget=0.2)
    errors = [
        10 if matrix is None else np.fmin(inlier.Homography(matrix).residuals(*check).mean(), 10)
        for matrix, (_, _, check) in zip(matrices, problems, strict=True)
    ]
    return seconds / len(problems), np.mean(errors)


def real_problems(name):
    for folder in sorted((DATA / name).iterdir()):
        matches = np.loadtxt(folder / "matches.csv", delimiter=",", skiprows=1)
        check = (
            matches[matches[:, 5] == 1]
            if name == "evd"
            else np.loadtxt(folder / "check.csv", delimiter=",", skiprows=1)
        )
        for seed in range(3):
            rows = np.random.default_rng(seed).permutation(matches)
            yield rows[:, :2].copy(), rows[:, 2:4].copy(), (check[:, :2], check[:, 2:4])


def rows():
    rng = np.random.default_rng(2027)
    for n, share in SETTINGS:
        problems = [draw(rng, n, share) for _ in range(PROBLEMS)]
        peers = {name: measure(peer, problems, THRESHOLD) for name, peer in PEERS.items()}
        least = min(error for _, error in peers.values())
        (peer_seconds, peer_error), peer = min((v, name) for name, v in peers.items() if v[1] <= ACCURATE * least)
        for limit in (THRESHOLD, None):
            seconds, error = measure(ours, problems, limit)
            job = f"Homography, {n:,} matches, {share:.0%} inliers, {'threshold' if limit else 'no threshold'}"
            yield Row(job, seconds, f"{error:.3f} px", peer, peer_seconds, f"{peer_error:.3f} px")
    for name in ("homogr", "evd") if DATA.is_dir() else ():
        problems = list(real_problems(name))
        peer_error, peer_seconds, peer = min(
            (*measure(estimator, problems, limit)[::-1], f"{peer} at {limit} px")
            for peer, estimator in REAL_PEERS.items()
            for limit in (2.0, 3.0, 5.0, 8.0)
        )
        seconds, error = measure(ours, problems, None)
        yield Row(
            f"Homography, {name} pairs, no threshold",
            seconds,
            f"{error:.2f} px",
            peer,
            peer_seconds,
            f"{peer_error:.2f} px",
        )
