"""LAS and LAZ, through laspy. Its parallel backend is avoided, since its threads do not survive a fork."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from inlier.errors import InputError, require
from inlier.io.points import las_claims, records
from inlier.io.points.cloud import AXES, Cloud, blocks

MAX_NAME_BYTES = 32
MAX_ELEMENTS = 3
MAX_COORDINATE = 1e100
STEPS = 2**31  # Half of what a coordinate can count, so that the offset may be a round number.


def read(path: Path) -> Cloud:
    with path.open("rb") as file:
        las_claims.check_records(file)
        file.seek(0)
        with _library() as laspy:
            las = _read_points(laspy, file)
            names = [*AXES, *(name for name in las.point_format.dimension_names if name not in ("X", "Y", "Z"))]
            return Cloud({name: las[name] for name in names}, las)


def write(path: Path, cloud: Cloud) -> None:
    with _library() as laspy:
        original = cloud.layout if isinstance(cloud.layout, laspy.LasData) else None
        header = laspy.LasHeader(version="1.4", point_format=6) if original is None else copy.deepcopy(original.header)
        if header.version == "1.0":  # laspy does not write it, and 1.1 lays out its points in the same way.
            header.version = laspy.header.Version(1, 1)
        # laspy cannot read its own description of a long run of unnamed bytes, so those are added one by one.
        runs = [field.name for field in header.point_format.extra_dimensions if field.num_elements > MAX_ELEMENTS]
        header.remove_extra_dims(runs)
        kept = {*cloud.axes, *(() if original is None else header.point_format.dimension_names)}
        added = Cloud({name: values for name, values in cloud.fields.items() if name not in kept}).columns()
        added = {_extra_name(name, header): records.storable(name, values) for name, values in added.items()}
        header.add_extra_dims([laspy.ExtraBytesParams(name, values.dtype.str[1:]) for name, values in added.items()])
        if len(cloud) and (original is None or cloud.motion is not None):
            added |= _put_on_grid(
                cloud.points(), header, finest_step=0 if original is None else min(abs(header.scales))
            )
        stored = {} if original is None else records.fields_of(original.points.array)
        _write_points(laspy, path, header, {name: stored[name] for name in stored if name not in runs} | added)


@contextmanager
def _library() -> Iterator[Any]:
    laspy = require("laspy", "clouds")
    try:
        yield laspy
    except (InputError, OSError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # Damage surfaces as anything, up to a Rust panic, which is no Exception.
        raise InputError(f"its LAS header or data are damaged ({type(error).__name__}: {error})") from error


def _read_points(laspy: Any, file: BinaryIO) -> Any:
    reader = laspy.open(file, closefd=False, laz_backend=laspy.LazBackend.Lazrs)
    header = reader.header
    if not (np.abs([*header.scales, *header.offsets]) < MAX_COORDINATE).all() or not header.scales.all():
        raise InputError(f"its scales {header.scales} or offsets {header.offsets} are not usable")
    if header.are_points_compressed and header.point_count:
        las_claims.check_compression(file, header)
        file.seek(header.offset_to_point_data)
        data = bytearray()  # It grows only with what really unpacks.
        for block in blocks(header.point_count):
            data += reader.read_points(block.stop - block.start).memoryview()
        points = np.frombuffer(data, header.point_format.dtype())
    else:
        file.seek(header.offset_to_point_data)
        points = records.map_records(file, header.point_format.dtype(), header.point_count)
    return laspy.LasData(header, laspy.PackedPointRecord(points, header.point_format))


def _write_points(laspy: Any, path: Path, header: Any, fields: records.Fields) -> None:
    with laspy.open(path, "w", header=header, laz_backend=laspy.LazBackend.Lazrs, encoding_errors="ignore") as writer:
        for block in blocks(len(fields.get("X", ()))):
            part = laspy.ScaleAwarePointRecord.zeros(block.stop - block.start, header=header)
            for name, values in fields.items():
                part.array[name] = values[block]
            writer.write_points(part)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)


def _extra_name(name: str, header: Any) -> str:
    """Another format's intensity or classification need not fit the LAS field of that name, so it is kept apart."""
    is_taken = name in header.point_format.dimension_names or name in header.point_format.dtype().names
    name = f"original_{name}" if is_taken else name
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"LAS allows {MAX_NAME_BYTES} bytes for the name of the field {name!r}. Write PLY instead")
    return name


def _put_on_grid(points: np.ndarray, header: Any, finest_step: float) -> records.Fields:
    """Set the header's steps and offsets so that they span the points, and return the points in those steps."""
    if not np.isfinite(points).all():
        raise InputError("LAS cannot hold points that are NaN or infinite. Write PLY or PCD instead")
    low, high = points.min(axis=0), points.max(axis=0)
    step = max(10 ** np.ceil(np.log10(float((high - low).max()) / STEPS or 1e-9)), finest_step)
    header.scales, header.offsets = np.full(3, step), np.round((low + high) / 2 / (1000 * step)) * 1000 * step
    return dict(zip("XYZ", np.round((points - header.offsets) / step).astype(np.int32).T, strict=True))
