"""The keywords of `fit_all`, its result, and bad input."""

import pickle

import numpy as np
import pytest
from many.scenes import box, cube, misclassified, stack, two_lines

import inlier
from inlier.fitting import threads
from inlier.fitting.many import result

POINTS, TRUTH = two_lines(np.random.default_rng(0))


def test_max_count_keeps_the_largest():
    every, largest = inlier.fit_all("line", POINTS), inlier.fit_all("line", POINTS, max_count=1)
    assert [fit.model for fit in largest] == [every.fits[0].model]
    np.testing.assert_array_equal(largest.labels, np.where(every.labels == 0, 0, -1))


def test_a_threshold_holds_for_every_structure():
    found = inlier.fit_all("line", POINTS, threshold=0.008)
    assert [fit.threshold for fit in found] == [0.008, 0.008]
    for label, fit in enumerate(found):
        within = np.abs(fit.residuals) <= 0.008
        assert not (fit.inliers & ~within).any()
        assert np.mean(found.labels[within & (label + 1 == TRUTH)] >= 0) > 0.97


def test_rows_without_weight_or_value_are_left_out():
    points, weights = POINTS.copy(), np.ones(len(POINTS))
    points[:3, 0], weights[TRUTH == 2] = [np.nan, np.inf, np.nan], 0
    found = inlier.fit_all("line", points, weights=weights)
    assert len(found.fits) == 1
    assert (found.labels[:3] == -1).all() and (found.labels[TRUTH == 2] == -1).all()
    assert found.skipped == found.fits[0].skipped == 3
    assert np.isnan(found.fits[0].residuals[:3]).all()


def test_known_deviations():
    rng = np.random.default_rng(0)
    points, truth = two_lines(rng, noise=0.0, outliers=30)
    sigma = rng.choice([0.001, 0.01], len(points))
    found = inlier.fit_all("line", points + rng.normal(size=points.shape) * sigma[:, None], sigma=sigma)
    assert misclassified(truth, found.labels) < 0.05
    assert [fit.reduced_chi_square for fit in found] == pytest.approx([1, 1], abs=0.4)


def test_options_hold_in_the_result():
    points, truth = cube(np.random.default_rng(0), 200, 0.002)
    found = inlier.fit_all(["plane", "sphere"], points, normal=(0, 0, 1), max_tilt=0.1, radius=(0.01, 0.02))
    assert sorted(np.bincount(truth[fit.inliers]).argmax() for fit in found) == [5, 6]


@pytest.mark.parametrize("keywords", [{"method": "ls"}, {"method": "ransac", "threshold": 0.012}, {"method": "huber"}])
def test_other_methods_fit_the_members(keywords):
    found = inlier.fit_all("line", POINTS, **keywords)
    assert misclassified(TRUTH, found.labels) < 0.05
    assert {fit.method for fit in found} == {keywords["method"]}
    if keywords["method"] == "ls":
        assert found[0].params == pytest.approx(inlier.fit("line", POINTS[found.labels == 0], method="ls").params)


def test_starts_and_scores_guide_but_do_not_decide():
    right, wrong = inlier.fit("line", POINTS[TRUTH == 2]).model, inlier.fit("line", [[0, 5], [1, 7]]).model
    found = inlier.fit_all("line", POINTS, start=[right, wrong], scores=-TRUTH)
    assert len(found.fits) == 2
    assert misclassified(TRUTH, found.labels) < 0.05


@pytest.mark.parametrize(("offset", "scale"), [(5e6, 1.0), (0.0, 1e-6), (0.0, 1e6)])
def test_units_do_not_matter(offset, scale):
    assert (
        np.mean(inlier.fit_all("line", POINTS * scale + offset).labels == inlier.fit_all("line", POINTS).labels) > 0.99
    )


def test_wild_values_are_outliers():
    found = inlier.fit_all("line", np.vstack([POINTS, [[1e300, 0], [-1e30, 1e150]]]))
    assert misclassified(np.append(TRUTH, [0, 0]), found.labels) < 0.05


@pytest.mark.parametrize("points", [np.ones((50, 3)), np.ones((5000, 3)), np.outer(np.arange(3000.0), [1, 2, 3])])
def test_rows_that_fix_no_plane(points):
    found = inlier.fit_all("plane", points, connected=True)
    assert found.fits == []
    assert "No structure" in found.summary()


def test_the_same_bits_on_any_number_of_threads(monkeypatch):
    rng = np.random.default_rng(0)
    points, _ = stack(rng, 0.002, [box(rng, 90_000, (0, 0, 0), (1, 1, 0)), box(rng, 50_000, (0, 1, 0), (1, 1, 1))])
    outcomes = []
    for cores in (1, 3):
        monkeypatch.setattr(threads, "available_cores", lambda cores=cores: cores)
        found = inlier.fit_all("plane", points)
        outcomes.append((found.labels.tobytes(), [fit.params.tobytes() for fit in found]))
    assert outcomes[0] == outcomes[1]


def test_arrays_are_worked_out_on_demand(monkeypatch):
    monkeypatch.setattr(result, "KEPT_BYTES", 8 * len(POINTS))
    points = POINTS.copy()
    found = inlier.fit_all("line", points)
    points[:] = found.labels[:, None] = 0  # The result has its own copies.
    for fit in found:
        own = fit.model.residuals(POINTS)[fit.inliers]
        np.testing.assert_array_equal(fit.residuals[fit.inliers], own)
        assert (fit.inlier_count, fit.ssd, fit.mae) == pytest.approx((len(own), own @ own, np.abs(own).mean()))
    assert len(found._shared.kept) == 1


def test_the_result_is_shown_saved_and_drawn():
    found = inlier.fit_all("line", POINTS)
    assert repr(found).startswith("Structures(2 found")
    assert found.summary().startswith(f"2 structures in 260 rows: {np.sum(found.labels < 0)} outliers")
    assert found._repr_html_().count("<tr>") == 3
    assert len(found.plot().lines) >= 3
    for copy in (pickle.loads(pickle.dumps(found)).fits[1], inlier.Fit.from_json(found.fits[1].to_json())):
        np.testing.assert_array_equal(copy.inliers, found.labels == 1)
        np.testing.assert_allclose(copy.stderr, found.fits[1].stderr)


def test_progress_rises_to_its_total():
    calls = []
    inlier.fit_all("line", POINTS, progress=lambda *counts: calls.append(counts))
    assert calls == sorted(calls)
    assert calls[0][0] == 0 and calls[-1][0] == calls[-1][1]


@pytest.mark.parametrize(
    ("model", "data", "keywords", "message"),
    [
        ([], [POINTS], {}, "empty"),
        ("line", [POINTS], {"max_count": 0}, "max_count"),
        ("line", [POINTS], {"progress": True}, "progress"),
        (["line", "circle"], [POINTS], {"radios": 1}, "no option `radios`"),
        (["line", "linear"], POINTS.T, {}, "cannot compete"),
        ("spline", POINTS.T, {}, "polynomial"),
        ("linear", POINTS.T, {"ridge": 1.0}, "ridge"),
        ("circle", [POINTS[:2]], {}, "at least 3 rows"),
        ("line", [POINTS], {"method": "ransac"}, "threshold"),
    ],
)
def test_a_wrong_call_names_its_cause(model, data, keywords, message):
    with pytest.raises(inlier.InputError, match=message):
        inlier.fit_all(model, *data, **keywords)
