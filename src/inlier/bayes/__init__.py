"""Probability distributions and Bayes filters.

A system is a `Motion`, a `Sensor` and a prior. `Kalman`, `Unscented` and `Particle` all run the same system.
"""

from inlier.bayes.discrete import Discrete
from inlier.bayes.discrete_filter import DiscreteFilter, DiscreteRun
from inlier.bayes.gaussian import ConfidenceEllipse, Gaussian
from inlier.bayes.kalman import Kalman, Unscented
from inlier.bayes.motion import Motion
from inlier.bayes.particle_filter import Particle
from inlier.bayes.particles import Particles
from inlier.bayes.run import Diagnosis, Innovation, Run
from inlier.bayes.sampling import resample
from inlier.bayes.sensor import Likelihood, Sensor
from inlier.bayes.tracking import Track, track

__all__ = [
    "ConfidenceEllipse",
    "Diagnosis",
    "Discrete",
    "DiscreteFilter",
    "DiscreteRun",
    "Gaussian",
    "Innovation",
    "Kalman",
    "Likelihood",
    "Motion",
    "Particle",
    "Particles",
    "Run",
    "Sensor",
    "Track",
    "Unscented",
    "resample",
    "track",
]
