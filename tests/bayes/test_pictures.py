from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import inlier
from inlier import bayes

HOSTILE = "<b>$\\x$</b>"


def results():
    rng, prior, die = (
        np.random.default_rng(0),
        bayes.Gaussian([0, 0], [[2, 1], [1, 1]]),
        bayes.Discrete.uniform(range(1, 7)),
    )
    system = bayes.Motion.constant_velocity(1, 0.01), bayes.Sensor([1, 0], 1)
    z = rng.normal(10 * np.sin(np.arange(80) / 15))
    z[[20, 50]], z[60:70] = [1e4, 3], np.nan
    return {
        "dice": die + die,
        "labels": bayes.Discrete({HOSTILE: 1, "b": 2}, names=HOSTILE),
        "joint": bayes.Discrete.joint(red=die, total=die + die),
        "grid": bayes.Discrete.from_scipy(stats.gamma(3)),
        "gaussian": prior,
        "normal": prior.marginal(0),
        "particles": bayes.Particle(*system).update(prior, 1),
        "run": bayes.Kalman(*system, robust=True).filter(bayes.Gaussian([0, 0], 1e6), z),
        "states": bayes.DiscreteFilter([[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]]).filter(
            {HOSTILE: 1, "b": 1}, z > 0
        ),
        "track": inlier.track(
            np.datetime64("2024-05-01") + np.arange(80), np.column_stack([z, -z]), names=[HOSTILE, "y"]
        ),
    }


def test_every_result_draws_on_new_and_given_axes():
    for result in results().values():
        _, given = plt.subplots()
        assert result.plot(given) is given
        fresh = result.plot()
        fresh.figure.canvas.draw()
        assert given.has_data()
        assert fresh.has_data()
        plt.close("all")


def test_far_outliers_and_vague_priors_do_not_set_the_scale():
    for name in "run", "track":
        assert np.abs(results()[name].plot().get_ylim()).max() < 50
    plt.close("all")


@pytest.mark.parametrize("name", ["labels", "states", "track"])
def test_users_text_stays_text(name):
    table = ElementTree.fromstring(results()[name]._repr_html_())
    assert HOSTILE in table.itertext()
    assert table.find(".//b") is None


def test_every_result_is_a_short_table():
    shown, kalman = results(), bayes.Kalman(bayes.Motion(1, 1), bayes.Sensor(1, 1))
    others = (
        shown["run"].diagnose(),
        kalman.innovation(shown["normal"], 1),
        kalman.filter(shown["normal"], np.ones((3, 5, 1))),
    )
    for result in *shown.values(), *others:
        rows = ElementTree.fromstring(result._repr_html_()).findall(".//tr")
        assert 2 <= len(rows) == len(repr(result).splitlines()) - 1 < 45
