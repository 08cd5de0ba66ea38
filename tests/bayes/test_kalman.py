import pickle
from datetime import timedelta

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from inlier import InputError, NoFit, bayes
from inlier.bayes import Gaussian, Kalman, Motion, Sensor, Unscented


def random_system(seed, n=4, m=3, steps=60, missing=0.2):
    rng = np.random.default_rng(seed)
    F = rng.normal(size=(n, n))
    F *= 0.95 / np.abs(np.linalg.eigvals(F)).max()
    Q, R, P = (root @ root.T for root in (rng.normal(size=(size, size)) for size in (n, m, n)))
    z = rng.normal(0, 3, (steps, m))
    z[rng.random(z.shape) < missing] = np.nan
    return F, Q, rng.normal(size=(m, n)), R, Gaussian(rng.normal(size=n), P), z


def statsmodels_smoother(F, Q, H, R, prior, z, pushes=None):
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    model = KalmanSmoother(len(H), len(F), tolerance=0)
    model.bind(z.copy())
    model["design"], model["obs_cov"], model["transition"], model["state_cov"] = H, R, F, Q
    model["selection"] = np.eye(len(F))
    if pushes is not None:
        model["state_intercept"] = pushes.T
    model.initialize_known(prior.mean.copy(), prior.cov.copy())
    return model.smooth()


def assert_matches(kalman, prior, z, oracle, tolerance=1e-9, **arguments):
    filtered, smoothed = kalman.filter(prior, z, **arguments), kalman.smooth(prior, z, **arguments)
    assert_allclose(filtered.mean, oracle.filtered_state.T, atol=tolerance)
    assert_allclose(filtered.cov, oracle.filtered_state_cov.T, atol=tolerance)
    assert_allclose(smoothed.mean, oracle.smoothed_state.T, atol=tolerance)
    assert_allclose(smoothed.cov, oracle.smoothed_state_cov.T, atol=tolerance)
    assert [filtered.log_likelihood, smoothed.log_likelihood] == pytest.approx([oracle.llf] * 2, abs=10 * tolerance)


def moving_target(seed, steps=400, density=0.01):
    rng, motion = np.random.default_rng(seed), Motion.constant_velocity(2, density)
    truth = np.zeros((steps, 4))
    for t, noise in enumerate(rng.multivariate_normal(np.zeros(4), motion.Q, steps - 1)):
        truth[t + 1] = motion.F @ truth[t] + noise
    return motion, Sensor(np.eye(2, 4), 1.0), Gaussian(np.zeros(4), 1.0), truth, rng.normal(truth[:, :2])


@pytest.mark.parametrize(("seed", "n", "m"), [(0, 4, 3), (1, 1, 1), (2, 2, 5), (3, 9, 2)])
def test_filter_smoother_and_likelihood_equal_statsmodels(seed, n, m):
    F, Q, H, R, prior, z = random_system(seed, n, m)
    z[[0, 7, 8, -1]] = np.nan
    assert_matches(Kalman(Motion(F, Q), Sensor(H, R)), prior, z, statsmodels_smoother(F, Q, H, R, prior, z))


def test_a_settled_gain_is_dropped_when_the_pattern_of_gaps_changes():
    F, Q, H, R, prior, z = random_system(4, steps=1500, missing=0)
    z[400], z[700:1100, 1] = np.nan, np.nan
    assert_matches(Kalman(Motion(F, Q), Sensor(H, R)), prior, z, statsmodels_smoother(F, Q, H, R, prior, z))


def test_singular_noise_and_exact_readings():
    F, Q, H, R = np.array([[0.5, 1], [0, 0]]), np.outer([1, 0.4], [1, 0.4]), np.eye(1, 2), np.zeros((1, 1))
    prior, z = Gaussian([0, 0], 1.0), np.random.default_rng(0).normal(size=(200, 1))
    assert_matches(Kalman(Motion(F, Q), Sensor(H, R)), prior, z, statsmodels_smoother(F, Q, H, R, prior, z))


@pytest.mark.parametrize(("kind", "tolerance"), [(Unscented, 1e-9), (Kalman, 1e-6)])
def test_functions_agree_with_matrices_under_controls(kind, tolerance):
    F, Q, H, R, prior, z = random_system(5)
    rng = np.random.default_rng(1)
    B, actions = rng.normal(size=(4, 2)), rng.normal(size=(len(z), 2))
    oracle = statsmodels_smoother(F, Q, H, R, prior, z, actions @ B.T)
    assert_matches(kind(Motion(F, Q, control=B), Sensor(H, R)), prior, z, oracle, actions=actions[:-1])
    nonlinear = kind(Motion(lambda x, u, dt: F @ x + B @ u, Q), Sensor(lambda x, _: H @ x, R))
    assert_matches(nonlinear, prior, z, oracle, tolerance, actions=actions)


@pytest.mark.parametrize("robust", [False, True])
def test_single_steps_equal_a_run_and_leave_beliefs_alone(robust):
    F, Q, H, R, prior, z = random_system(6)
    z[20] = 500
    kalman, before = Kalman(Motion(F, Q), Sensor(H, R), robust=robust), prior.mean.copy()
    run, belief, total = kalman.filter(prior, z), prior, 0.0
    for t, reading in enumerate(z):
        belief = kalman.predict(belief) if t else belief
        total += kalman.innovation(belief, reading).log_likelihood
        belief = kalman.update(belief, reading)
        assert_allclose(belief.mean, run.mean[t], atol=1e-9)
        assert_allclose(belief.cov, run.cov[t], atol=1e-9)
    assert total == pytest.approx(run.log_likelihood)
    assert (prior.mean == before).all()
    with pytest.raises(ValueError, match="read-only"):
        belief.mean[0] = 1


def test_a_partly_missing_reading_equals_an_update_with_the_other_row():
    F, Q, H, R, prior, z = random_system(7, m=2, missing=0)
    kalman, x_only = Kalman(Motion(F, Q), Sensor(H, R)), Sensor(H[0], R[0, 0])
    ragged = [row[:1] if t % 2 else row for t, row in enumerate(z)]
    separate = kalman.filter(prior, ragged, sensors=[None, x_only] * 30)
    z[1::2, 1] = np.nan
    assert_allclose(kalman.filter(prior, z).mean, separate.mean, atol=1e-10)
    gain = prior.cov @ H[0] / (H[0] @ prior.cov @ H[0] + R[0, 0])
    for belief in kalman.update(prior, [2, np.nan]), kalman.update(prior, 2, sensor=x_only):
        assert_allclose(belief.mean, prior.mean + gain * (2 - H[0] @ prior.mean))
        assert_allclose(belief.cov, prior.cov - np.outer(gain, H[0] @ prior.cov), atol=1e-12)


@pytest.mark.parametrize(("vague", "sharp", "steps"), [(1e9, 1e-9, 200), (1e8, 1e-8, 200), (1e6, 1e-8, 10_000)])
def test_extreme_variances_stay_positive(vague, sharp, steps):
    kalman = Kalman(Motion([[1, 1], [0, 1]], 1e-12), Sensor([1, 0], sharp))
    z = np.random.default_rng(0).normal(np.arange(steps), np.sqrt(sharp))
    for method in kalman.filter, kalman.smooth:
        run = method(Gaussian([0, 0], vague), z)
        assert (run.cov == run.cov.mT).all()
        assert (run.std > 0).all()
        assert run.cov[:, 0, 0].max() <= sharp * (1 + 1e-6)
        assert np.abs(run.mean[1:, 1] - 1).max() < 10 * np.sqrt(sharp)
    assert run.cov[0, 0, 0] == pytest.approx(run.cov[-1, 0, 0], rel=1e-3)  # The smoother is symmetric in time.


def test_continuous_motion_equals_van_loan_and_survives_long_gaps():
    A, density, B = np.array([[0, 1], [-4, -0.5]]), np.diag([0, 2.0]), np.array([[0], [1.0]])
    kalman, start = Kalman(Motion.continuous(A, density, B), Sensor([1, 0], 1)), Gaussian([1, 0], 0)
    for dt in 0, 0.01, 3.7:
        block = linalg.expm(dt * np.block([[-A, density], [np.zeros((2, 2)), A.T]]))
        F, moved = block[2:, 2:].T, kalman.predict(start, action=2, dt=dt)
        assert_allclose(moved.mean, F[:, 0] + 2 * np.linalg.solve(A, F - np.eye(2)) @ B[:, 0], atol=1e-12)
        assert_allclose(moved.cov, F @ block[:2, 2:], atol=1e-12)
    assert_allclose(kalman.predict(start, dt=1e6).cov, linalg.solve_continuous_lyapunov(A, -density), atol=1e-9)
    assert_allclose(Motion.constant_acceleration(1, 2).Q[0], [2 / 20, 2 / 8, 2 / 6])


def test_uneven_times_equal_even_steps_with_gaps():
    motion, sensor, prior, _, z = moving_target(0, 100)
    kept = np.flatnonzero(np.random.default_rng(0).random(100) < 0.5)
    kept[0] = 0
    gappy = np.full_like(z, np.nan)
    gappy[kept] = z[kept]
    kalman = Kalman(motion, sensor)
    for times in kept, np.datetime64("2024-01-01T00:00:00") + kept:
        assert_allclose(
            kalman.smooth(prior, z[kept], times=times).mean, kalman.smooth(prior, gappy).mean[kept], atol=1e-9
        )


def test_a_time_step_may_be_a_timedelta():
    kalman = Kalman(Motion.continuous(0, 1), Sensor(1, 1))
    for dt in timedelta(minutes=1), np.timedelta64(1, "m"), np.int16(60):
        assert kalman.predict(Gaussian(0, 1), dt=dt).cov[0, 0] == pytest.approx(61)


def test_many_series_equal_each_alone():
    motion, sensor, prior, _, z = moving_target(1, 90)
    kalman, batch = Kalman(motion, sensor), z.reshape(3, 30, 2)
    runs = kalman.smooth(prior, batch)
    assert runs.cov.shape == (3, 30, 4, 4)
    for k in range(3):
        alone = kalman.smooth(prior, batch[k])
        assert (runs[k].mean == alone.mean).all()
        assert runs.log_likelihood[k] == pytest.approx(alone.log_likelihood)


@pytest.mark.parametrize("kind", [Kalman, Unscented])
def test_angles_wrap(kind):
    truth = 0.3 * np.arange(100)
    z = np.angle(np.exp(1j * np.random.default_rng(0).normal(truth, 0.1)))
    motion = Motion(lambda x, u, dt: np.angle(np.exp(1j * (x + 0.3))), 1e-4, angles=[0])
    run = kind(motion, Sensor(lambda x, _: x, 0.01, angles=[0])).smooth(Gaussian(3, 100), z)
    assert np.abs(run.mean).max() <= np.pi
    assert np.abs(np.angle(np.exp(1j * (run.mean[:, 0] - truth)))).max() < 0.1


def test_unscented_moments_of_a_square_are_exact():
    moved = Unscented(Motion(lambda x, u, dt: x**2, 0.0), Sensor(1, 1)).predict(Gaussian(3, 4))
    assert (moved.mean[0], moved.cov[0, 0]) == pytest.approx((9 + 4, 4 * 9 * 4 + 2 * 16))


def test_plain_vectorised_compiled_and_differentiated_functions_agree():
    def measure(x, beacon):
        return np.hypot(x[0] - beacon[0], x[1] - beacon[1])

    def slope(x, beacon):
        return (x - beacon) / measure(x, beacon)

    prior, beacon = Gaussian([5e5 + 3, 4e6 + 4], 0.3), np.array([5e5, 4e6])
    sensors = [Sensor(measure, 0.1), Sensor(measure, 0.1, vectorized=True), Sensor(numba.njit(measure), 0.1)]
    kalman = Kalman(Motion(np.eye(2), 1), Sensor(measure, 0.1, jacobian=slope))
    for sensor in None, *sensors:
        assert_allclose(kalman.update(prior, 6, beacon, sensor).mean - beacon, [3.45, 4.6], atol=1e-5)


def test_a_function_may_work_in_place_and_its_exception_arrives_unchanged():
    failure = ValueError("mine")

    def step(x, action, dt):
        if action:
            raise failure
        x += 1
        return x

    kalman = Kalman(Motion(step, 1.0), Sensor(1, 1))
    assert kalman.predict(Gaussian(1, 1)).mean == pytest.approx([2])
    with pytest.raises(ValueError, match="mine") as caught:
        kalman.filter(Gaussian(1, 1), [1, 2, 3], actions=[False, True])
    assert caught.value is failure


@pytest.mark.parametrize("size", [1000, 1e200])
def test_a_huge_outlier_does_no_harm(size):
    motion, sensor, prior, _, z = moving_target(2)
    clean = Kalman(motion, sensor).filter(prior, z)
    z[200] += size
    run = Kalman(motion, sensor, robust=True).filter(prior, z)
    assert run.outliers[200]
    assert run.outliers.sum() <= 3
    assert np.abs(run.mean - clean.mean)[195:230].max() < 1.5
    assert not clean.outliers.any()


@pytest.mark.parametrize("method", ["filter", "smooth"])
def test_robust_filters_come_close_to_knowing_the_outliers(method):
    motion, sensor, prior, truth, z = moving_target(3, 2000)
    rng = np.random.default_rng(0)
    wild = rng.random(len(z)) < 0.15
    informed = getattr(Kalman(motion, sensor), method)(prior, np.where(wild[:, None], np.nan, z))
    z[wild] += rng.uniform(-100, 100, (wild.sum(), 2))
    run = getattr(Kalman(motion, sensor, robust=True), method)(prior, z)
    assert (run.outliers == wild).mean() > 0.99
    assert np.std((run.mean - truth)[:, :2]) < 1.15 * np.std((informed.mean - truth)[:, :2])


@pytest.mark.parametrize("jump", [10, 1000])
def test_a_good_sensor_is_never_locked_out(jump):
    z = np.random.default_rng(0).normal(size=(1200, 2))
    z[1000:] += [jump, -jump / 3]
    run = Kalman(Motion(np.eye(2), 1e-8), Sensor(np.eye(2), 1), robust=True).filter(Gaussian([0, 0], 1), z)
    assert np.abs(run.mean[1080:] - [jump, -jump / 3]).max() < 1


@pytest.mark.parametrize("guess", [(1, 1), (1e7, 1e-2), (1e-3, 1e6)])
def test_the_nile_variances(data, guess):
    flow = np.loadtxt(data / "tables" / "Nile.csv", delimiter=",", skiprows=1)[:, -1]
    learned = Kalman(Motion(1, guess[0]), Sensor(1, guess[1])).learn(Gaussian(0, 1e12), flow)
    assert (learned.sensor.R[0, 0], learned.motion.Q[0, 0]) == pytest.approx((15099, 1469.1), rel=1e-4)


@pytest.mark.parametrize("robust", [False, True])
def test_noise_levels_are_learned_for_each_block(robust):
    _, _, prior, _, z = moving_target(4, 1000)
    z[:, 1] *= 10
    if robust:
        z[5::9] += 3000
    learned = Kalman(Motion.constant_velocity(2), Sensor(np.eye(2, 4), 5), robust=robust).learn(prior, z)
    assert learned.sensor.R.diagonal() == pytest.approx([1, 100], rel=0.15)
    assert learned.motion.density.diagonal() == pytest.approx([0, 0, 0.01, 1], rel=0.35)


def test_the_diagnosis_tells_a_wrong_model_from_a_right_one():
    motion, sensor, prior, _, z = moving_target(5, 1000)

    def problems(motion, sensor):
        return " ".join(Kalman(motion, sensor).filter(prior, z).diagnose().problems)

    assert not problems(motion, sensor)
    assert "Raise Q or R" in problems(motion, Sensor(sensor.H, 0.5))
    assert "Lower Q or R" in problems(motion, Sensor(sensor.H, 2))
    assert "lags" in problems(Motion.constant_velocity(2, 1e-4), sensor)


def test_filters_and_results_pickle():
    motion, sensor, prior, _, z = moving_target(6, 20)
    kalman = Kalman(motion, sensor)
    run = kalman.filter(prior, z)
    kalman, prior, copied = pickle.loads(pickle.dumps((kalman, prior, run)))
    assert (kalman.filter(prior, z).mean == copied.mean).all()


LEVEL, START = Kalman(Motion(1, 1), Sensor(1, 1)), Gaussian(0, 1)
TIMED = Kalman(Motion.continuous(0, 1), Sensor(1, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LEVEL.predict(START, dt=0.5), "cannot use dt"),
        (lambda: LEVEL.filter(START, [1, 2], times=[0, 1]), "cannot use dt"),
        (lambda: LEVEL.predict(START, action=1), "no control matrix"),
        (lambda: LEVEL.update(START, [1, 2]), "reads 1 numbers"),
        (lambda: LEVEL.filter(START, np.ones((5, 2))), "shape"),
        (lambda: LEVEL.filter(START, []), "no observations"),
        (lambda: LEVEL.filter(START, ["a", "b"]), "real numbers"),
        (lambda: LEVEL.filter(Gaussian([0, 0], 1), [1]), "2 variables"),
        (lambda: LEVEL.predict([0]), "must be a Gaussian"),
        (lambda: TIMED.predict(START, dt=-1), "at least 0"),
        (lambda: TIMED.filter(START, [1, 2], times=[1, 0]), "backwards"),
        (lambda: TIMED.filter(START, [1, 2], times=[1, np.nan]), "missing"),
        (lambda: Motion(np.ones((2, 3)), 1), "square"),
        (lambda: Motion(np.eye(2), [[1, 2], [2, 1]]), "positive semi-definite"),
        (lambda: Motion(1, 1, angles=[1]), "positions"),
        (lambda: Kalman(Motion(1, 1), Sensor([1, 0], 1)), "columns"),
        (lambda: Kalman(Motion(1, 1), bayes.Likelihood(max)), "needs a Sensor"),
        (lambda: Kalman(Motion(lambda *_: [1, 2], 1), Sensor(1, 1)).predict(START), "returned 2 numbers"),
        (lambda: Kalman(Motion(lambda *_: np.nan, 1), Sensor(1, 1)).predict(START), "NaN"),
        (lambda: Kalman(Motion(lambda *_: None, 1), Sensor(1, 1)).predict(START), "None"),
    ],
)
def test_wrong_calls_name_their_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_overflow_is_an_error_and_not_nan():
    with pytest.raises(NoFit, match="overflowed"):
        Kalman(Motion(10, 1), Sensor(1, 1)).filter(START, np.full(500, np.nan))


@pytest.mark.parametrize("wild", [[0], [1], [0, 1, 3]])
def test_the_smoother_sees_wild_readings_that_the_filter_took_on_trust(wild):
    motion, sensor, _, truth, z = moving_target(7, 100)
    z[wild] += np.random.default_rng(0).normal(0, 200, (len(wild), 2))
    run = Kalman(motion, sensor, robust=True).smooth(Gaussian(np.zeros(4), 1e8), z)
    assert np.flatnonzero(run.outliers).tolist() == wild
    assert np.abs(run.mean - truth).max() < 2


@pytest.mark.parametrize(
    ("slip", "remedy"),
    [
        (lambda _: Motion(lambda x: x, 1), r"step\(x, action, dt\)"),
        (lambda _: Motion(numba.njit(lambda x, dt: x), 1), r"step\(x, action, dt\)"),
        (lambda _: Motion(1, lambda x, dt: dt), r"Q\(dt\)"),
        (lambda _: Sensor(lambda x: x, 1), r"measure\(x, context\)"),
        (lambda _: bayes.Likelihood(lambda x, z: 1), r"likelihood\(x, z, context\)"),
        (lambda kalman: kalman.update(Gaussian(0, 1), 1, Sensor(2, 1)), "sensor="),
        (lambda kalman: kalman.update(Gaussian(0, 1), Gaussian(1, 1)), r"Sensor\(H, z.cov\)"),
    ],
)
def test_a_slip_is_told_the_right_call(slip, remedy):
    with pytest.raises(InputError, match=remedy):
        slip(Kalman(Motion(1, 1), Sensor(1, 1)))
