"""The rows of a delimited text file as an SQL query, once its layout is known."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from inlier.errors import InputError
from inlier.io import layout as layouts
from inlier.io.cells import EMPTY, MISSING, TEXT, holds_value, quote

BLOCK_CHARACTERS = 1 << 20
TAIL_BYTES = 1 << 14
MOST_FOOTER_LINES = 20
SPARE_COLUMNS = 2  # Read past the last column, to notice rows that have too many cells.
DELIMITER_NAMES = {"tab": "\t", r"\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Delimited:
    """`query` gives the cells as text in the columns c0, c1..., and `ragged` for a row of the wrong length."""

    layout: layouts.Layout
    query: str
    notes: list[str]
    stray_quote_query: str | None  # Finds in the view `cells` a row that has swallowed others.


def open_delimited(source: Path, name: str, delimiter: str | None) -> Delimited:
    """Find the table in a UTF-8 file, and copy its rows alone to a file beside it."""
    if delimiter is not None:
        delimiter = DELIMITER_NAMES.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise InputError(f'--delimiter takes one character, "tab" or "space", not {delimiter!r}.')
    body = source.with_name("rows")
    with source.open(encoding="utf-8", newline="\n") as text, body.open("w", encoding="utf-8", newline="") as rows:
        block = text.read(BLOCK_CHARACTERS) + text.readline()
        layout = layouts.find_layout(block, name, delimiter)
        block, quotes = block.split("\n", layout.skip)[-1], 0
        while block:
            block, separator = layouts.squeeze(block, layout.delimiter)
            rows.write(block)
            quotes += block.count('"')
            block = text.read(BLOCK_CHARACTERS) + text.readline()
    source.unlink()
    notes = _cut_footer(body, name, layout, separator)
    if layout.unused_lines > 1:
        notes.append(f"{layout.unused_lines} lines of numbers above the table do not match it, and are not used.")
    return Delimited(
        layout,
        _query(body, layout, separator, bool(quotes)),
        notes,
        _swallowed_rows(layout, separator) if quotes else None,
    )


def _cut_footer(body: Path, name: str, layout: layouts.Layout, separator: str) -> list[str]:
    """Remove totals and remarks below the last row, and refuse a file that stops inside a row."""
    with body.open("rb") as stream:
        stream.seek(max(body.stat().st_size - TAIL_BYTES, 0))
        lines = stream.read().splitlines(keepends=True)
    kinds = layouts.column_kinds(layout.sample, len(layout.names))
    needed = max((column + 1 for column, kind in enumerate(kinds) if kind[0] not in (TEXT, EMPTY)), default=0)
    # A word such as "Total" that also starts earlier rows is a category.
    has_totals = not any(layouts.is_total(row) for row in layout.sample[: max(len(layout.sample) // 2, 1)])
    notes: list[str] = []
    for line in reversed(lines[1:][-MOST_FOOTER_LINES:]):
        text = line.decode()
        row = next(layouts.split(text, separator), (0, []))[1]
        is_comment = layout.has_comments and layouts.is_comment(row)
        if any(map(holds_value, row)) and not is_comment and not (has_totals and layouts.is_total(row)):
            if not text.endswith("\n") and _is_cut(text, row, layout):
                raise InputError(
                    f"{name} seems to be cut short: it stops inside a row, at {text[:60]!r}. "
                    "Copy or export it again, or delete that line."
                )
            break
        if text.count('"') % 2 or (len(row) >= needed and sum(map(bool, row)) > 1 and not layouts.is_total(row)):
            break  # The end of a cell of several lines, or a row whose values are all missing.
        if layouts.is_total(row):
            notes.append(f"The row {next(filter(None, row))!r} below the table is not used.")
        os.truncate(body, body.stat().st_size - len(line))
    return notes[::-1]


def _is_cut(line: str, row: layouts.Row, layout: layouts.Layout) -> bool:
    """Whether a last line stops inside quotes, or has fewer filled cells than any of the first rows."""

    def reach(cells: layouts.Row) -> int:
        return max((place for place, cell in enumerate(cells) if cell), default=0)

    is_open = line.count('"') % 2 == 1 and not line.endswith('"')
    return is_open or reach(row) < min(map(reach, layout.sample[:-1]), default=0)


def _swallowed_rows(layout: layouts.Layout, separator: str) -> str:
    """SQL for a cell that holds whole rows, as the one after a stray quotation mark does."""
    mark, kinds = re.escape(separator), layouts.column_kinds(layout.sample, len(layout.names))
    kinds = kinds[: max((place for place, kind in enumerate(kinds) if kind[0] not in (TEXT, EMPTY)), default=0) + 1]
    patterns = [f"[^{mark}\n]*" if kind in (TEXT, EMPTY) else f" ?[-+.]?[0-9][^{mark}\n]*" for kind, _ in kinds]
    cells = ", ".join(f"c{place}" for place in range(len(layout.names)))
    joined = f"SELECT concat_ws({quote(separator)}, {cells}) AS line FROM cells"
    pattern = quote(f"\n{mark.join(patterns)}({mark}[^\n]*)?(\n|$)")
    within = " OR ".join(f"regexp_matches(c{place}, {pattern})" for place in range(len(layout.names)))
    return f"SELECT line FROM ({joined} WHERE contains(concat({cells}), chr(10)) AND ({within})) LIMIT 1"


def _query(body: Path, layout: layouts.Layout, separator: str, has_quotes: bool) -> str:
    width = len(layout.names)
    cells = [f"c{column}" for column in range(width + SPARE_COLUMNS)]
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    reader = (
        f"read_csv({quote(glob.escape(str(body)))}, auto_detect=false, header=false, delim={quote(separator)}, "
        f"quote='\"', escape='\"', columns={{{types}}}, null_padding=true, strict_mode=false, "
        f"parallel={not has_quotes})"  # DuckDB cannot pad short rows in parallel if a cell may hold a line break.
    )
    spare = f"trim(concat({', '.join(cells[width:])}))"
    ragged = (
        f"CASE WHEN coalesce({', '.join(cells[width:])}) IS NULL THEN false ELSE {spare} NOT SIMILAR TO '(#.*)?' END"
    )
    if layout.delimiter in (layouts.SPACES, layouts.WIDE_SPACES):
        # Between spaces a missing cell leaves no trace, and its neighbours would move into its column.
        last = max(len(row) for row in layout.sample if len(row) <= width) - 1
        ragged += f" OR c{last} IS NULL"
    # A row that starts with a digit, as nearly all do, is data without further tests.
    is_data = f"trim(concat({', '.join(cells)}), ' \t') <> ''"
    if layout.has_comments:
        comment = f"regexp_matches(c0, {quote(layouts.COMMENT)}) AND NOT regexp_full_match(c0, {quote(MISSING)})"
        is_data += f" AND NOT coalesce({comment}, false)"
    keep = f"CASE WHEN c0 >= '-' AND c0 < ':' AND NOT starts_with(c0, '/') THEN true ELSE {is_data} END"
    return f"SELECT {', '.join(cells[:width])}, {ragged} AS ragged FROM {reader} WHERE {keep}"
