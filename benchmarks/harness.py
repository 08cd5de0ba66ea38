"""What every benchmark shares: the reference data, a fair timer, and rows of the results table."""

import os
import statistics
import time
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("INLIER_DATA", Path(__file__).parents[2] / "shared" / "data"))


class Row(NamedTuple):
    """One comparison. Errors are text, since each job has its own measure."""

    job: str
    seconds: float
    error: str
    peer: str = ""
    peer_seconds: float | None = None
    peer_error: str = ""


def timed(function, budget=0.5, most=200):
    """Median seconds of a call, after one call to warm up, and that call's result."""
    result, times = function(), []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result
