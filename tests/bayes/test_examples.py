import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from inlier import bayes

EXAMPLES = Path(__file__).parents[2] / "examples"
FILTERS = [bayes.Kalman, bayes.Unscented, bayes.Particle]


@pytest.fixture
def output(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def robot(data):
    example = runpy.run_path(str(EXAMPLES / "mrclam.py"))
    return example["system"], example["localise"], example["read_log"](data / "mrclam" / "dataset6")


def test_the_small_examples(output, tmp_path):
    assert "P(sum =  7) = 6/36" in output("two_dice.py")
    assert "P(open) = 0.6667" in output("door.py")
    truth, *guesses = re.findall(r"cell +(\d+)", output("corridor.py", tmp_path / "corridor.png"))
    assert truth in guesses
    assert (tmp_path / "corridor.png").stat().st_size > 1000


def test_the_robot_is_localised_by_every_filter(output, data, tmp_path):
    lines = output("mrclam.py", data / "mrclam" / "dataset6", tmp_path / "robot.png").splitlines()
    blind, *errors = (float(line.split(":")[1].split()[0]) for line in lines)
    assert blind > 2.5
    assert len(errors) == 3
    assert max(errors) < 0.2


@pytest.mark.parametrize("factor", [3, 1 / 3])
@pytest.mark.parametrize("kind", FILTERS)
def test_wrong_noise_settings_do_not_lose_the_robot(robot, kind, factor):
    system, localise, log = robot
    assert localise(kind(*system(factor, factor), robust=True), log)[1] < 0.2


def test_the_smoother_beats_the_filter_on_the_robot(robot):
    system, _, log = robot
    prior, kalman = bayes.Gaussian(log.truth[0], 0.05**2), bayes.Unscented(*system(), robust=True)
    run = kalman.smooth(prior, log.sightings, log.speeds, log.times, log.landmarks)
    assert np.sqrt(np.mean(np.sum((run.mean - log.truth)[:, :2] ** 2, axis=1))) < 0.13
