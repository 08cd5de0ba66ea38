"""Probability distributions and Bayes filters.

A system is a `Motion`, a `Sensor` and a prior. `Kalman`, `Unscented` and `Particle` all run the same system.
"""

from inlier.bayes.gaussian import Gaussian
from inlier.bayes.kalman import Kalman, Unscented
from inlier.bayes.motion import Motion
from inlier.bayes.run import Diagnosis, Innovation, Run
from inlier.bayes.sensor import Likelihood, Sensor
from inlier.bayes.tracking import Track, track

__all__ = [
    "Diagnosis",
    "Gaussian",
    "Innovation",
    "Kalman",
    "Likelihood",
    "Motion",
    "Run",
    "Sensor",
    "Track",
    "Unscented",
    "track",
]
