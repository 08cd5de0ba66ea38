"""Localise a real robot from its wheels and its sightings of landmarks: python mrclam.py FOLDER [PICTURE]

FOLDER holds one data set of the UTIAS Multi-Robot Cooperative Localization and Mapping collection (Leung, Halpern,
Barfoot and Liu, 2011). One motion, one sensor and one prior serve the extended, unscented and particle filters.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inlier import bayes

DRIFT = np.array([0.006, 0.006, 0.015])  # The deviation that a second adds to x and y (m) and to the heading (rad).
SIGHTING_ERROR = np.array([0.15, 0.03])  # Of range (m) and bearing (rad).
TICK = 0.25  # The longest step, in seconds.


class Log(NamedTuple):
    """One row for each sighting, and rows of NaN for the ticks of the clock between them."""

    times: np.ndarray
    sightings: np.ndarray
    landmarks: np.ndarray
    speeds: np.ndarray
    truth: np.ndarray


def drive(pose, speeds, dt):
    """The pose (x, y, heading) after driving at a forward and an angular speed."""
    x, y, heading = pose
    distance, turn = speeds[0] * dt, speeds[1] * dt
    return x + distance * np.cos(heading + turn / 2), y + distance * np.sin(heading + turn / 2), heading + turn


def sight(pose, landmark):
    """The range and bearing of a landmark."""
    east, north = landmark[0] - pose[0], landmark[1] - pose[1]
    return np.hypot(east, north), np.arctan2(north, east) - pose[2]


def system(motion_factor=1.0, sensor_factor=1.0):
    """The motion and the sensor, with their deviations multiplied by these factors."""
    # Both functions work on many poses at once as they stand, which the particle filter gains most from.
    motion = bayes.Motion(drive, lambda dt: (motion_factor * DRIFT) ** 2 * dt, angles=[2], vectorized=True)
    return motion, bayes.Sensor(sight, (sensor_factor * SIGHTING_ERROR) ** 2, angles=[1], vectorized=True)


def read_log(folder):
    """The log of robot 1."""
    odometry, seen, truth, places, barcodes = (
        np.loadtxt(Path(folder) / f"{name}.dat")
        for name in ("Robot1_Odometry", "Robot1_Measurement", "Robot1_Groundtruth", "Landmark_Groundtruth", "Barcodes")
    )
    barcode_of = dict(barcodes)
    place_of = {barcode_of[subject]: (x, y) for subject, x, y in places[:, :3]}
    start, stop = max(odometry[0, 0], truth[0, 0]), min(odometry[-1, 0], truth[-1, 0])
    seen = seen[np.isin(seen[:, 1], list(place_of)) & (seen[:, 0] > start) & (seen[:, 0] < stop)]  # Not other robots.
    ticks = np.arange(start, stop, TICK)
    sightings = np.column_stack([seen[:, [0, 2, 3]], [place_of[barcode] for barcode in seen[:, 1]]])
    rows = np.vstack([sightings, np.column_stack([ticks, np.full((len(ticks), 4), np.nan)])])
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    times = rows[:, 0]

    # The wheels report far more often than the filter steps, so each step gets their average.
    travelled = np.cumsum(np.vstack([[0, 0], odometry[:-1, 1:] * np.diff(odometry[:, :1], axis=0)]), axis=0)
    moves = np.diff([np.interp(times, odometry[:, 0], column) for column in travelled.T])
    speeds = (moves / np.maximum(np.diff(times), 1e-9)).T
    poses = [np.interp(times, truth[:, 0], column) for column in (truth[:, 1], truth[:, 2], np.unwrap(truth[:, 3]))]
    return Log(times, rows[:, 1:3], rows[:, 3:], speeds, np.transpose(poses))


def localise(estimator, log):
    """The run of one filter, and the root mean square error of its positions."""
    prior = bayes.Gaussian(log.truth[0], 0.05**2)
    run = estimator.filter(prior, log.sightings, actions=log.speeds, times=log.times, contexts=log.landmarks)
    return run, np.sqrt(np.mean(np.sum((run.mean - log.truth)[:, :2] ** 2, axis=1)))


def main(folder, picture=None):
    log = read_log(folder)
    blind = log._replace(sightings=np.full_like(log.sightings, np.nan))
    print(f"dead reckoning: {localise(bayes.Kalman(*system()), blind)[1]:.3f} m")
    for name, kind in ("particle", bayes.Particle), ("unscented", bayes.Unscented), ("extended", bayes.Kalman):
        run, error = localise(kind(*system(), robust=True), log)
        print(f"{name}: {error:.3f} m, {run.outliers.sum()} outliers")
    if picture:
        import matplotlib.pyplot as plt

        figure, ax = plt.subplots(layout="constrained")
        ax.plot(*log.truth[:, :2].T, color="0.6", linewidth=3, label="motion capture")
        ax.plot(*run.mean[:, :2].T, color="#0072B2", linewidth=1, label="extended Kalman filter")
        ax.plot(*log.landmarks.T, "^", color="#D55E00", label="landmarks")
        ax.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        figure.savefig(picture)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
