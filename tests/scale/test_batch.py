import os
import threading
import time

import numpy as np
import pytest
from specimens.basic import SPECIMENS

import inlier

SPECIMEN = {specimen.label: specimen for specimen in SPECIMENS}


def ragged_problems():
    problems = [SPECIMEN["homography"].sample(n, n, outliers=0.4)[0] for n in (30, 3000, 100, 500)]
    return [
        *problems,
        tuple(np.random.default_rng(0).uniform(0, 1000, (2, 50, 2))),
        (np.zeros((2, 2)), np.zeros((2, 2))),
    ]


def assert_equal_to_single_fits(results):
    for result, problem in zip(results[:4], ragged_problems(), strict=False):
        assert result.to_json() == inlier.fit("homography", *problem).to_json()
    assert [type(result) for result in results[4:]] == [inlier.NoFit, inlier.NoFit]
    assert results[4].best is not None


@pytest.mark.parametrize("workers", [1, 3, None])
def test_a_batch_has_the_bits_of_single_fits(workers):
    assert_equal_to_single_fits(inlier.fit_batch("homography", ragged_problems(), workers))


def test_each_problem_gets_its_own_weights():
    data, _, true = SPECIMEN["line"].sample(0, 50, outliers=0.2)
    weighted, plain = inlier.fit_batch("line", [data[0], data], method="ls", weights=[true, None])
    np.testing.assert_array_equal(weighted.inliers, true)
    assert plain.inliers.all()


def test_a_wrong_problem_is_named():
    with pytest.raises(inlier.InputError, match="Problem 1"):
        inlier.fit_batch("plane", [np.eye(3), np.eye(2)], workers=2)
    assert inlier.fit_batch("plane", []) == []


def test_a_large_fit_has_the_same_bits_on_any_number_of_threads(monkeypatch):
    data, results = SPECIMEN["plane"].sample(0, 300_000, outliers=0.4)[0], []
    for cores in (1, 3):
        monkeypatch.setattr("inlier.fitting.threads.available_cores", lambda cores=cores: cores)
        results.append(inlier.fit("plane", *data))
    np.testing.assert_array_equal(results[0].covariance, results[1].covariance)
    np.testing.assert_array_equal(results[0].residuals, results[1].residuals)
    np.testing.assert_array_equal(results[0].residuals, results[0].model.residuals(*data))


@pytest.fixture(scope="module")
def client():
    from dask.distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, memory_limit="1GB") as cluster, Client(cluster) as connected:
        yield connected


def test_a_batch_on_a_cluster(client):
    assert_equal_to_single_fits(inlier.fit_batch("homography", ragged_problems(), client=client))


@pytest.mark.parametrize("label", ["plane", "line3d", "polynomial", "homography"])
def test_a_dask_array_gives_the_fit_in_memory(client, label):
    import dask.array

    data = SPECIMEN[label].sample(1, 150_000, outliers=0.3)[0]
    data[0][::1000] = np.nan
    fit, expected = SPECIMEN[label].fit([dask.array.from_array(a, 40_000) for a in data]), SPECIMEN[label].fit(data)
    along = np.char.startswith(fit.param_names, "point")  # It follows the centroid, and so the choice of inliers.
    assert np.all(np.abs(fit.params - expected.params) <= np.where(along, 0.05, 0.3 * expected.stderr + 1e-12))
    np.testing.assert_allclose(fit.stderr, expected.stderr, rtol=0.02, atol=1e-12)
    np.testing.assert_array_equal(fit.inliers.compute(), np.abs(fit.model.residuals(*data)) <= fit.threshold)
    assert (fit.inlier_count, fit.skipped) == (fit.inliers.sum().compute(), 150)
    assert fit.rmse == pytest.approx(expected.rmse, rel=0.01)


def test_a_dask_frame(client):
    import dask.dataframe
    import pandas

    x, y = SPECIMEN["linear"].sample(2, 100_000, outliers=0.3)[0]
    frame = dask.dataframe.from_pandas(pandas.DataFrame({"x": x[:, 0], "y": y}), npartitions=3)
    fit, expected = inlier.fit("linear", frame[["x"]], frame.y), inlier.fit("linear", x, y)
    assert np.all(np.abs(fit.params - expected.params) <= 0.3 * expected.stderr)


def test_a_fit_outlives_a_worker(client, tmp_path):
    import dask.array

    points, reads = SPECIMEN["plane"].sample(3, 200_000, outliers=0.3)[0][0], tmp_path / "reads"

    def read(part):
        with reads.open("a") as log:
            log.write(f"{os.getpid()}\n")
        time.sleep(0.02)
        return part

    def kill_a_worker_during_the_refinement():
        for _ in range(6000):
            if len(readers := reads.read_text().split()) > 25:
                os.kill(int(readers[-1]), 9)
                killed.set()
                return
            time.sleep(0.01)

    reads.touch()
    killed, array = threading.Event(), dask.array.from_array(points, (10_000, 3))
    threading.Thread(target=kill_a_worker_during_the_refinement, daemon=True).start()
    fit = inlier.fit("plane", array.map_blocks(read, meta=points[:0]))
    assert killed.is_set()
    np.testing.assert_array_equal(fit.params, inlier.fit("plane", array).params)
