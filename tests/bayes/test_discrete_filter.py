import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from inlier import InputError
from inlier.bayes import Discrete, DiscreteFilter


@pytest.mark.parametrize("seed", range(3))
def test_everything_equals_a_sum_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    transition = {action: rng.dirichlet(np.ones(3), 3) for action in "ab"}
    table, start = rng.dirichlet(np.ones(4), 3), rng.dirichlet(np.ones(3))
    seen, actions = [2, 0, np.nan, 3, None, 1], list("abbab")
    paths = np.array(list(itertools.product(range(3), repeat=6)))
    chances = start[paths[:, 0]]
    for t, z in enumerate(seen):
        chances = chances * (transition[actions[t - 1]][paths[:, t - 1], paths[:, t]] if t else 1)
        chances = chances * (table[paths[:, t], z] if isinstance(z, int) else 1)
    marginals = np.array([np.bincount(states, chances) for states in paths.T]) / chances.sum()

    prior = Discrete(dict(zip("xyz", start, strict=True)))
    for model in DiscreteFilter(transition, table), DiscreteFilter(transition, lambda z: table[:, z]):
        run = model.filter(prior, seen, actions)
        assert run.log_likelihood == pytest.approx(np.log(chances.sum()))
        assert_allclose(model.smooth(prior, seen, actions).probabilities, marginals)
        assert model.most_likely_path(prior, seen, actions) == ["xyz"[state] for state in paths[chances.argmax()]]
        belief = prior
        for t, z in enumerate(seen):
            belief = model.predict(belief, actions[t - 1]) if t else belief
            assert model.innovation(belief, z) == pytest.approx(-run.log_likelihoods[t])
            belief = model.update(belief, z)
        assert belief["y"] == pytest.approx(marginals[-1, 1]) == run.belief()["y"]


def test_long_runs_do_not_underflow_and_many_series_run_at_once():
    model = DiscreteFilter([[0.9, 0.1], [0.1, 0.9]], [[0.99, 0.01], [0.01, 0.99]])
    seen = np.arange(4000).reshape(2, -1) // 50 % 2
    runs = model.smooth([0.5, 0.5], seen)
    assert (runs.probabilities.argmax(axis=2) == seen).all()
    assert_allclose(runs[1].cov[:, 0, 0], runs[1].probabilities.prod(axis=1), atol=1e-12)
    assert model.most_likely_path([0.5, 0.5], seen[0]) == seen[0].tolist()


def test_impossible_evidence_is_an_error_unless_robust():
    seen = [0, 0, 1, 0, 0, 1, 1, 1, 1, 1]
    for method in "filter", "most_likely_path":
        with pytest.raises(InputError, match="at step 2 has probability zero"):
            getattr(DiscreteFilter(np.eye(2), np.eye(2)), method)([1, 0], seen)
    run = DiscreteFilter(np.eye(2), np.eye(2), robust=True).filter([1, 0], seen)
    assert run.outliers[:5].tolist() == [False, False, True, False, False]
    assert min(run.probabilities[2, 0], run.probabilities[-1, 1]) > 0.99


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DiscreteFilter([[0.9, 0.5], [0.1, 0.5]], np.eye(2)), "transpose"),
        (lambda: DiscreteFilter(np.eye(2), np.eye(3)), "2 rows"),
        (lambda: DiscreteFilter(np.eye(2), np.eye(2)).update([1, 1], -1), "0 to 1"),
        (lambda: DiscreteFilter(np.eye(2), np.eye(2)).predict([1, 1, 1]), "2 states"),
        (lambda: DiscreteFilter({"go": np.eye(2)}, np.eye(2)).predict([1, 1], "run"), "actions are"),
    ],
)
def test_wrong_calls_name_their_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_other_forms_work_or_are_told_the_right_one():
    stay, by_reading = np.eye(2), {"seen": [0.6, 0.3]}
    door = DiscreteFilter(stay, by_reading.get)
    assert door.update([1, 1], "seen")[0] == pytest.approx(2 / 3)
    for slip, remedy in [
        (lambda: door.update([1, 1], "heard"), "None for the observation 'heard'"),
        (lambda: door.predict([1, 1], dt=2), "cannot use times or dt"),
        (lambda: DiscreteFilter(stay, by_reading), "get method"),
        (lambda: DiscreteFilter({"open": {"open": 1}}, stay), "by action"),
        (lambda: DiscreteFilter(stay, lambda z, state: 1).update([1, 1], 0), r"likelihood\(z\)"),
    ]:
        with pytest.raises(InputError, match=remedy):
            slip()
