"""What PLY and PCD share: a header of words, then one record for each point, in binary or as a line of text."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

import numpy as np

from inlier.errors import InputError
from inlier.io.points.cloud import blocks

MAX_HEADER_BYTES = 1 << 20
MAX_VALUES_PER_POINT = 1 << 14
BYTE_ORDER_MARK = b"\xef\xbb\xbf"
CODES = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")

Fields = dict[str, np.ndarray]


def header_lines(file: BinaryIO) -> Iterator[tuple[list[str], str]]:
    """Yield the words and the text of each line that is not blank. The caller stops at the header's last."""
    while line := file.readline(MAX_HEADER_BYTES - file.tell()):
        line = line.removeprefix(BYTE_ORDER_MARK).strip()
        if line.count(b"\r") > 1 and not line.startswith(b"comment"):
            raise InputError("its lines end in CR alone. Save it with LF or CRLF")
        if line:  # The escapes let a comment be copied whatever its encoding.
            yield [word.decode(errors="replace") for word in line.split()], line.decode(errors="surrogateescape")
    raise InputError(f"its header does not end within the file's first {file.tell():,} bytes")


def write_header(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def as_word(name: str) -> str:
    return name.replace(" ", "_").replace("\t", "_").replace("\n", "_").replace("\r", "_") or "unnamed"


def whole_number(word: str | bytes) -> int:
    if not (word.isascii() and word.isdigit() and len(word) < 20):
        raise InputError(f"it has {word[:30]!r} where a count belongs")
    return int(word)


def bytes_left(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size - file.tell()


def check_claim(needed: int, held: int) -> None:
    """Refuse a header that claims more than the file holds, before anything of that size is made."""
    if needed > held:
        raise InputError(f"it is cut short: its header calls for at least {needed:,} bytes where {held:,} are left")


def record_type(fields: list[tuple[str, str, int]]) -> np.dtype:
    """The packed type of fields that are given as a name, a NumPy code and a count of values."""
    if not 0 < sum(count for _, _, count in fields) <= MAX_VALUES_PER_POINT:
        raise InputError(f"a point must have from 1 to {MAX_VALUES_PER_POINT:,} values")
    if len({name for name, _, _ in fields}) < len(fields):
        raise InputError("two of its fields have the same name")
    return np.dtype([(name, code, () if count == 1 else (count,)) for name, code, count in fields])


def fields_of(records: np.ndarray) -> Fields:
    return {name: records[name] for name in records.dtype.names or ()}


def map_records(file: BinaryIO, kind: np.dtype, count: int) -> np.ndarray:
    """Map binary records into memory, so that fields that nobody asks for are never copied."""
    start = file.tell()
    check_claim(count * kind.itemsize, bytes_left(file))
    records = np.asarray(np.memmap(file, kind, "r", start, (count,))) if count else np.empty(0, kind)
    file.seek(start + records.nbytes)
    return records


def text_rows(file: BinaryIO, count: int) -> Iterator[bytes]:
    check_claim(count, bytes_left(file))
    return islice(filter(bytes.strip, file), count)


def check_end(file: BinaryIO) -> None:
    if any(line.strip(b" \t\r\n\0") for line in file):
        raise InputError("it holds more rows than its header claims")


def parse_records(lines: Iterator[bytes], kind: np.dtype, count: int) -> tuple[Fields, dict[str, np.dtype]]:
    """Parse `count` lines. Also return the declared types of the fields that are held as float64.

    Survey coordinates are often printed with more digits than the `float` of the header could hold.
    """
    types = {name: kind[name].base for name in kind.names or ()}
    wide = np.dtype([(name, base if base.itemsize == 8 else "f8", kind[name].shape) for name, base in types.items()])
    records = np.empty(0, wide)
    if first := next(lines, None):
        try:
            records = np.loadtxt(chain([first], lines), wide, comments=None, ndmin=1, encoding="latin-1")
        except ValueError as error:
            raise InputError(f"its rows do not match its header ({str(error).split(';')[0].rstrip('.')})") from error
    if len(records) != count:
        raise InputError(f"it is cut short: its header claims {count:,} points, and it holds {len(records):,}")
    fields = fields_of(records)
    for name, base in types.items():
        with np.errstate(invalid="ignore"):
            if base.kind != "f" and np.array_equal(integers := fields[name].astype(base), fields[name]):
                fields[name] = integers
    return fields, {name: base for name, base in types.items() if base.kind == "f"}


def packed(fields: Fields, block: slice, byte_order: Any = "<") -> np.ndarray:
    """A run of points as binary records."""
    kind = [(name, values.dtype.newbyteorder(byte_order), values.shape[1:]) for name, values in fields.items()]
    records = np.empty(block.stop - block.start, kind)
    for name, values in fields.items():
        records[name] = values[block]
    return records


def printed(columns: Fields, block: slice) -> list[bytes]:
    """A run of points as lines, each number with the fewest digits that read back the same."""
    words = [
        map(str, values[block] if values.dtype == np.float32 else values[block].tolist()) for values in columns.values()
    ]
    return [" ".join(row).encode() for row in zip(*words, strict=True)]


def write_records(file: BinaryIO, columns: Fields, byte_order: str | None, tails: list[bytes] | None = None) -> None:
    """Write each point in binary, or as text where there is no byte order, followed by its tail if it has one."""
    for block in blocks(len(next(iter(columns.values())))):
        if byte_order is None:
            lines = printed(columns, block)
            lines = [b" ".join(pair) for pair in zip(lines, tails[block], strict=True)] if tails else lines
            file.write(b"\n".join(lines) + b"\n")
        elif tails:
            records = packed(columns, block, byte_order)
            file.writelines(record.tobytes() + tail for record, tail in zip(records, tails[block], strict=True))
        else:
            file.write(packed(columns, block, byte_order).tobytes())


def storable(name: str, values: np.ndarray, codes: Iterable[str] = CODES) -> np.ndarray:
    """The values in one of a format's types, given as NumPy codes such as "f4", with nothing lost."""
    if values.dtype.str[1:] in codes:
        return values
    if values.dtype.kind in "biuf":
        for code in ("i4", "f8"):
            with np.errstate(invalid="ignore", over="ignore"):
                converted = values.astype(code)
                if np.array_equal(converted.astype(values.dtype), values, equal_nan=True):
                    return converted
    raise InputError(f"this format has no type that holds the field {name!r}. Write the format that was read")
