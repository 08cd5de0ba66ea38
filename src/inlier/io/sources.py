"""Any text file, workbook or stream, copied to one kind of file: UTF-8 with plain line ends."""

import csv
import datetime
import gzip
import io
import math
import re
import shutil
import zlib
from pathlib import Path
from typing import Any

import charset_normalizer

from inlier.errors import InputError
from inlier.io.cells import EITHER_MARK

BLOCK_BYTES = 1 << 20
# Likelier first. A table has too few words to tell all the world's code pages apart.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1250", "cp1251", "cp932"]
READABLE_CHAOS = 0.1  # On charset-normalizer's scale, where 0 is clean text.
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0e-\x1f]")
MOST_CONTROL_SHARE = 0.02


def unpack_gzip(source: Path, target: Path, name: str) -> None:
    try:
        with gzip.open(source) as packed, target.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is damaged or cut short ({error}). Copy or export it again.") from error


def decode_text(source: Path, target: Path, name: str, encoding: str | None) -> None:
    """Copy a text file in `encoding`, or in the one that it seems to have."""
    encoding = encoding or _guess_encoding(source)
    try:
        with source.open(encoding=encoding) as text, target.open("w", encoding="utf-8", newline="") as copy:
            block = text.read(BLOCK_BYTES).removeprefix("\ufeff")
            if len(CONTROL_CHARACTERS.findall(block)) > 4 + MOST_CONTROL_SHARE * len(block):
                raise UnicodeError
            while block:
                copy.write(block.replace("\0", ""))  # Fixed-width exports pad with NUL.
                block = text.read(BLOCK_BYTES)
    except LookupError as error:
        raise InputError(f"There is no text encoding {encoding!r}. Try --encoding utf-8 or cp1252.") from error
    except UnicodeError as error:
        raise InputError(
            f"{name} is binary or damaged, or is text that does not read as {encoding}. Tables can be delimited "
            "text, xlsx, Parquet or NPY; for text in another encoding, name it with --encoding."
        ) from error


def _guess_encoding(source: Path) -> str:
    with source.open("rb") as stream:
        evidence = b""
        # The first accent may come after a million plain rows.
        while evidence.isascii() and (block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES)):
            evidence = block + (stream.read(1) if stream.peek(1)[:1] == b"\0" else b"")  # UTF-16's line end.
    matches = charset_normalizer.from_bytes(
        evidence, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False
    )
    chaos = {encoding: match.chaos for match in matches for encoding in match.could_be_from_charset}
    if "utf_8" in chaos and b"\0" not in evidence:
        return "utf-8"  # However odd the words look, other encodings do not pass for UTF-8 by accident.
    return min(chaos, key=lambda name: (max(chaos[name], READABLE_CHAOS), ENCODINGS.index(name)), default="utf-8")


def export_sheet(source: Path, target: Path, name: str, sheet: str | None) -> None:
    """Write one sheet of a workbook as comma-separated text."""
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.read_bytes()))
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python() for title in book.sheet_names
        }
    except python_calamine.CalamineError as error:
        raise InputError(f"{name} is not a workbook, or is damaged or cut short ({error}). Save it again.") from error
    with target.open("w", encoding="utf-8", newline="") as copy:
        rows = _choose_sheet(sheets, name, sheet)
        csv.writer(copy, lineterminator="\n").writerows([_spell(cell) for cell in row] for row in rows)


def _choose_sheet(sheets: dict[str, list[list[Any]]], name: str, sheet: str | None) -> list[list[Any]]:
    if sheet is not None:
        known = {str(number): rows for number, rows in enumerate(sheets.values(), 1)} | sheets
        if str(sheet) not in known:
            raise InputError(f"{name} has no sheet {sheet!r}. Its sheets are {', '.join(map(repr, sheets))}.")
        return known[str(sheet)]
    filled = [title for title, rows in sheets.items() if rows]
    numeric = [title for title in filled if sum(float in map(type, row) for row in sheets[title][:1000]) > 1]
    if len(numeric) > 1:
        raise InputError(f"{name} has numbers on the sheets {', '.join(map(repr, numeric))}. Pick one with --sheet.")
    return sheets[(numeric or filled)[0]] if filled else []


def _spell(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if re.fullmatch(EITHER_MARK, text) else text  # 1.2340 cannot be read as 1234.
    if isinstance(cell, datetime.timedelta):
        return repr(cell.total_seconds())
    return str(cell).replace("\r", "")
