"""Times, which may be dates, as numbers."""

from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from inlier.bayes import checks
from inlier.errors import InputError


def as_times(times: Any) -> np.ndarray:
    """An array of numbers, `timedelta64` or `datetime64`. Dates with a zone become UTC; text must be ISO 8601."""
    array = np.asarray(times)
    if array.shape[1:] == (1,):  # A data frame of one column.
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"times must have one entry for each observation, but has shape {array.shape}.")
    if array.dtype.kind in "OU" and any(isinstance(time, str | date | timedelta) for time in array):
        try:
            array = np.array([_numpy_time(time) for time in array.tolist()])
        except (TypeError, ValueError) as error:
            raise InputError(f"times must be numbers, dates, or text such as 2024-05-17T09:30 ({error}).") from None
    if array.dtype.kind not in "iumM":
        array = checks.floats(array, "times")
    if not np.isfinite(array).all():
        raise InputError(f"The time of row {np.isfinite(array).argmin()} is missing. Drop such rows.")
    return array


def elapsed(times: np.ndarray) -> np.ndarray:
    """Time since the earliest: in seconds for dates, otherwise in the caller's unit."""
    if not len(times):
        return np.empty(0)
    if times.dtype.kind == "M":  # Months and years have no fixed length until they are dates.
        times = times.astype(np.promote_types(times.dtype, "datetime64[s]"))
    offsets = times - times.min()  # Before any conversion, which would round large integers.
    return offsets / np.timedelta64(1, "s") if offsets.dtype.kind == "m" else offsets.astype(float)


def duration(dt: Any) -> float:
    """One time step as a number; in seconds for a `timedelta`."""
    if isinstance(dt, timedelta | np.timedelta64):
        dt = np.timedelta64(dt) / np.timedelta64(1, "s")
    if not isinstance(dt, float | Real) or not 0 <= float(dt) < np.inf:
        raise InputError(f"dt must be a number of at least 0, but is {dt!r}.")
    return float(dt)


def _numpy_time(time: Any) -> np.datetime64 | np.timedelta64:
    if isinstance(time, timedelta):
        return np.timedelta64(time)
    if time is None or time != time:
        return np.datetime64("NaT", "us")
    if isinstance(time, str):
        time = datetime.fromisoformat(time)
    if isinstance(time, datetime) and time.tzinfo:
        time = time.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(time, "us")
