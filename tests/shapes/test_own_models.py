"""A user's class gets the fit, the noise and the error bars of the built-in model that it imitates."""

import pickle

import numpy as np
import pytest
from shapes.own_models import Coin, Flat, Motion, Ring, Rod, Shift, Trend, UnsignedRing
from shapes.scenes import spoil
from specimens import all_specimens

import inlier

SPECIMENS = {specimen.label: specimen for specimen in all_specimens()}
TWINS = {
    Ring: "circle",
    UnsignedRing: "circle",
    Flat: "plane",
    Rod: "line3d",
    Trend: "linear",
    Motion: "rigid2d",
    Shift: "translation2d",
}
each = pytest.mark.parametrize("kind", TWINS, ids=lambda kind: kind.__name__)


def sample(kind, seed=0, n=200, **keywords):
    data = SPECIMENS[TWINS[kind]].sample(seed, n, **keywords)[0]
    return [array.ravel() for array in data] if kind is Trend else data


def sizes(model, data):
    return np.linalg.norm(np.reshape(model.residuals(*data), (len(data[0]), -1)), axis=1)


@each
@pytest.mark.parametrize(("offset", "scale"), [(0.0, 1.0), (5e6, 0.01), (0.0, 1e-6)])
@pytest.mark.parametrize(("method", "outliers"), [("auto", 0.4), ("ls", 0.0)])
def test_it_matches_its_built_in_twin(kind, offset, scale, method, outliers):
    data = [array * scale + offset for array in sample(kind, outliers=outliers)]
    fit, twin = inlier.fit(kind, *data, method=method), SPECIMENS[TWINS[kind]].fit(data, method=method)
    assert type(fit.model) is kind
    np.testing.assert_allclose(np.abs(fit.residuals), sizes(fit.model, data), rtol=1e-12, atol=1e-14 * offset)
    np.testing.assert_array_equal(fit.inliers, twin.inliers)
    np.testing.assert_allclose(abs(fit.residuals[fit.inliers]), abs(twin.residuals[fit.inliers]), atol=0.02 * scale)
    assert fit.noise == pytest.approx(twin.noise, rel=0.01)
    assert fit.dof == twin.dof
    if kind is Motion:
        assert fit.stderr[[2, 5]] == pytest.approx(twin.stderr[1:], rel=0.05)
    elif kind is Rod:
        assert fit.stderr[3:] == pytest.approx(twin.stderr[3:], rel=0.05)
    else:
        assert fit.stderr == pytest.approx(twin.stderr, rel=0.05)


@each
def test_exact_data_come_out_exact(kind):
    fit = inlier.fit(kind, *sample(kind, noise=0.0, outliers=0.3))
    assert fit.inlier_count == 140
    assert fit.rmse < 1e-7


@each
def test_from_the_minimal_sample_up_clean_rows_are_kept(kind):
    for n in (kind.sample_size, kind.sample_size + 1, 8):
        assert inlier.fit(kind, *sample(kind, n, n)).inliers.all()
    with pytest.raises(inlier.InputError, match=f"at least {kind.sample_size} row"):
        inlier.fit(kind, *(array[: kind.sample_size - 1] for array in sample(kind)))


@pytest.mark.parametrize("kind", [Ring, Rod, Motion])
def test_structureless_data_are_refused(kind):
    rng = np.random.default_rng(0)
    with pytest.raises(inlier.NoFit, match=kind.__name__) as refusal:
        inlier.fit(kind, *(rng.uniform(size=array.shape) for array in sample(kind, n=30)))
    assert type(refusal.value.best.model) is kind


@each
def test_the_fit_is_stored_shown_and_started_from(kind):
    data = sample(kind, outliers=0.2)
    data[0][-1] = np.nan
    fit = inlier.fit(kind, *data)
    assert fit.skipped == 1
    for copy in (pickle.loads(pickle.dumps(fit)), inlier.Fit.from_json(fit.to_json(), model=kind)):
        assert type(copy.model) is kind
        np.testing.assert_array_equal(copy.interval(), fit.interval())
        np.testing.assert_allclose(sizes(copy.model, data), sizes(fit.model, data))
    assert fit.param_names[-1] in fit.summary()
    assert repr(fit.model) in repr(fit)
    for start in (fit.model, fit.params):
        np.testing.assert_array_equal(inlier.fit(kind, *data, start=start).inliers, fit.inliers)


def test_several_solutions_and_constant_attributes():
    rng = np.random.default_rng(1)
    angle = rng.uniform(0, 1.5, 100)
    points = spoil(rng, [4, 5] + 3 * np.column_stack([np.cos(angle), np.sin(angle)]), 0.01, 0.4)
    fit, twin = inlier.fit(Coin, *points.T), inlier.fit("circle", points, radius=3.0)
    assert (fit.model.radius, fit.model.label, fit.param_names) == (3.0, "coin", ["x", "y", "radius"])
    assert fit.params == pytest.approx(twin.params, abs=2e-4)
    assert fit.stderr == pytest.approx(twin.stderr, rel=0.05, abs=1e-9)


def test_what_solve_keeps_true_stays_true():
    assert np.linalg.norm(inlier.fit(Flat, *sample(Flat)).model.normal) == pytest.approx(1, abs=1e-14)
    turn = inlier.fit(Motion, *sample(Motion)).model.matrix[:, :2]
    np.testing.assert_allclose(turn @ turn.T, np.eye(2), atol=1e-14)


def test_arrays_always_arrive_in_the_shape_that_they_were_passed():
    shapes = set()

    class Watched(Trend):
        def residuals(self, x, y):
            shapes.add((x.ndim, y.ndim))
            return super().residuals(x.ravel(), y.ravel())

        @classmethod
        def solve(cls, x, y):
            return super().solve(x.ravel(), y.ravel())

    x, y = sample(Trend, outliers=0.4)
    for data in ((x, y), (x[:, None], y)):
        shapes.clear()
        inlier.fit(Watched, *data).summary()
        assert shapes == {(data[0].ndim, 1)}


def test_a_regression_has_a_band_and_a_picture():
    x, y = sample(Trend, outliers=0.2)
    fit, at = inlier.fit(Trend, x, y), np.linspace(0, 1000, 5)
    np.testing.assert_allclose(fit.band(at), inlier.fit("linear", x, y).band(at), atol=0.02)
    assert fit.plot().lines


def test_all_structures_are_found():
    (first,), (second,) = sample(Ring, 1, 100), sample(Ring, 2, 100)
    found = inlier.fit_all(Ring, np.vstack([first, second + 900]))
    assert [type(fit.model) for fit in found] == [Ring, Ring]
    assert min(fit.inlier_count for fit in found) > 95
    assert "radius" in found.summary()


@pytest.mark.parametrize("method", ["solve", "residuals"])
@pytest.mark.parametrize("calls", [1, 600])
@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt()])
def test_an_exception_reaches_the_user_unchanged(method, calls, error):
    left = iter(range(calls - 1))

    def fail_later(first, points):
        if next(left, None) is None:
            raise error
        return Ring.solve.__func__(first, points) if method == "solve" else Ring.residuals(first, points)

    broken = type("Broken", (Ring,), {method: classmethod(fail_later) if method == "solve" else fail_later})
    with pytest.raises(type(error)) as caught:
        inlier.fit(broken, *sample(Ring, outliers=0.8))
    assert caught.value is error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"family": "blob"}, "`family`"),
        ({"sample_size": None}, "`sample_size`"),
        ({"solve": lambda self, points: None}, "@classmethod"),
        ({"solve": classmethod(lambda cls, points: (1.0, 2.0))}, "must return a Mine"),
        ({"residuals": lambda self, points: 0.0}, r"shape \(n,\)"),
    ],
)
def test_a_faulty_class_is_explained(changes, message):
    with pytest.raises(inlier.InputError, match=message):
        inlier.fit(type("Mine", (Ring,), changes), *sample(Ring))
