"""Kalman and particle filters and `track`, beside statsmodels and filterpy."""

import numpy as np
from filterpy.kalman import KalmanFilter
from harness import Row, timed
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import inlier
from inlier import bayes

STEPS, SINGLE_STEPS, PARTICLES, PARTICLE_STEPS = 20_000, 1000, 100_000, 40
F, Q = (getattr(bayes.Motion.constant_velocity(2, 0.01), name).copy() for name in "FQ")
H, R = np.eye(2, 4), np.eye(2)
MOTION, SENSOR, PRIOR = bayes.Motion(F, Q), bayes.Sensor(H, R), bayes.Gaussian(np.zeros(4), 1.0)


def simulate():
    rng, truth = np.random.default_rng(0), np.zeros((STEPS, 4))
    for t, noise in enumerate(rng.multivariate_normal(np.zeros(4), Q, STEPS - 1)):
        truth[t + 1] = F @ truth[t] + noise
    return truth[:, :2], rng.normal(truth[:, :2])


def statsmodels_model(readings):
    model = KalmanSmoother(2, 4)
    model.bind(readings.copy())
    model["design"], model["obs_cov"], model["transition"], model["state_cov"] = H, R, F, Q
    model["selection"] = np.eye(4)
    model.initialize_known(np.zeros(4), np.eye(4))
    return model


def filterpy_model():
    model = KalmanFilter(4, 2)
    model.x, model.F, model.Q, model.H, model.R = np.zeros(4), F, Q, H, R
    return model


def filterpy_steps(readings):
    model, means = filterpy_model(), []
    for z in readings:
        model.predict()
        model.update(z)
        means.append(model.x)
    return means


def our_steps(estimator, readings):
    belief, means = PRIOR, []
    for z in readings:
        belief = estimator.update(estimator.predict(belief), z)
        means.append(belief.mean)
    return means


def rows():
    truth, readings = simulate()
    kalman = bayes.Kalman(MOTION, SENSOR)

    def measure(function, calls=1):
        seconds, means = timed(function)
        misses = np.array(means)[:, :2] - truth[: len(means)]
        return seconds / calls, f"RMSE {np.sqrt(np.mean(misses**2)):.4f}"

    gappy = np.where(np.random.default_rng(1).random((STEPS, 1)) < 0.1, np.nan, readings)
    for label, series in ("", readings), (", 10 % missing", gappy):
        job, peer = f"Kalman filter, 4 states, {STEPS:,} steps{label}", statsmodels_model(series)
        listed = [None if np.isnan(z[0]) else z for z in series]
        ours = measure(lambda series=series: kalman.filter(PRIOR, series).mean)
        yield Row(job, *ours, "statsmodels", *measure(lambda peer=peer: peer.filter().filtered_state.T))
        batch = measure(lambda listed=listed: filterpy_model().batch_filter(listed, update_first=True)[0])
        yield Row(job, *ours, "filterpy", *batch)

    peer, ours = statsmodels_model(readings), measure(lambda: kalman.smooth(PRIOR, readings).mean)
    job = f"Kalman smoother, 4 states, {STEPS:,} steps"
    yield Row(job, *ours, "statsmodels", *measure(lambda: peer.smooth().smoothed_state.T))

    few = readings[:SINGLE_STEPS]
    ours, theirs = measure(lambda: our_steps(kalman, few), len(few)), measure(lambda: filterpy_steps(few), len(few))
    yield Row("One predict and update from Python", *ours, "filterpy", *theirs)

    particle, few = bayes.Particle(MOTION, SENSOR, count=PARTICLES), readings[:PARTICLE_STEPS]
    job = f"Particle filter, 4 states, {PARTICLES:,} particles, one step"
    yield Row(job, *measure(lambda: particle.filter(PRIOR, few).mean, len(few)))
    yield Row(f"{job} from Python", *measure(lambda: our_steps(particle, few), len(few)))

    rng, wild = np.random.default_rng(2), readings[:2000].copy()
    wild += (rng.random((len(wild), 1)) < 0.15) * rng.uniform(-100, 100, wild.shape)
    yield Row("track, 2,000 rows, 15 % wild", *measure(lambda: inlier.track(np.arange(len(wild)), wild).position))

    long = np.tile(wild[:, 0] - truth[: len(wild), 0], 100) + 50 * np.sin(np.arange(200_000) / 300)
    seconds, path = timed(lambda: inlier.track(np.arange(len(long)), long))
    yield Row("track, 200,000 rows of one coordinate, 15 % wild", seconds, f"noise {path.noise:.3f} of 1")
