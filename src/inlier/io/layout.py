"""Where the table is in a text file: its delimiter, its header, and the lines around it that are not data."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile, zip_longest

from inlier.errors import InputError
from inlier.io.cells import EMPTY, TEXT, classify, holds_value

SPACES, WIDE_SPACES = " ", "  "
# The likelier wins a tie. Spaces count for less, because they also split text such as "run 12".
DELIMITERS = {";": 1.0, "\t": 1.0, "|": 1.0, ",": 1.0, SPACES: 0.6, WIDE_SPACES: 0.6}
MOST_COLUMNS = 2_500
SAMPLE_ROWS = 300
SURVEYED_LINES = 3_000
SAMPLE_CELLS, LEAST_SAMPLE_ROWS = 2_000, 40
COMMENT = r"^\s*(#+|%+|//)"
TOTALS = re.compile(
    r"(?i)\W*((grand |sub)?totals?|totale?|sum|summe|somme|gesamt|mean|average|avg|median|std|sd|stdev|min|max)\W*"
)
UNIT = re.compile(
    r"[\[(].*[\])]|[-%°]?|[kMGcdmµun]?(m|s|g|V|A|W|N|J|K|L|l|Pa|Hz|bar|mol|rad|Wh|Ohm|Ω)[23²³]?(/.+)?"
    r"|(?i:°[cfk]|deg\w*|min|h|hours?|days?|years?|sec\w*|px|ppm|rpm|db|usd|eur|in|ft|lbs?|units?|counts?|[$€£])"
)
Row = list[str]
Kind = tuple[str, str]


@dataclass(frozen=True)
class Layout:
    """`names` has an empty string where the file gives none; `skip` counts the lines before the first row."""

    delimiter: str
    names: list[str]
    skip: int
    sample: list[Row]
    has_header: bool
    has_comments: bool
    digits: int  # In the values of the last rows surveyed: the more, the better this delimiter splits them.
    unused_lines: int  # Above the table, and nothing but numbers.


def squeeze(text: str, delimiter: str) -> tuple[str, str]:
    """Rewrite whole lines of aligned columns to have one character between cells; returns them and that character."""
    if delimiter not in (SPACES, WIDE_SPACES):
        return text, delimiter
    text = "\n" + text.replace("\t", delimiter)
    while delimiter + " " in text:  # Many times faster than a regular expression.
        text = text.replace(delimiter + " ", delimiter)
    text = text.replace(delimiter + "\n", "\n").replace("\n" + delimiter, "\n")[1:].rstrip(" ")
    return (text, " ") if delimiter == SPACES else (text.replace(delimiter, "\t"), "\t")


def split(text: str, delimiter: str) -> Iterator[tuple[int, Row]]:
    """Yield the rows of `text`, each with the number of lines before it."""
    text, separator = squeeze(text, delimiter)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines = 0
    try:
        for row in reader:
            yield lines, [cell.strip() for cell in row]
            lines = reader.line_num
    except csv.Error:
        return  # One endless cell: this is not the delimiter, or not a table.


def column_kinds(rows: Sequence[Row], width: int) -> list[Kind]:
    """The kind and unit that most filled cells of each column have."""
    kinds = []
    for column in range(width):
        counts = Counter(classify(row[column]) for row in rows if column < len(row))
        del counts[EMPTY, ""]
        values = Counter({kind: count for kind, count in counts.items() if kind[0] != TEXT})
        if values and values.total() >= counts[TEXT, ""]:
            kinds.append(values.most_common(1)[0][0])
        else:
            kinds.append((TEXT if counts else EMPTY, ""))
    return kinds


def find_layout(text: str, name: str, delimiter: str | None) -> Layout:
    """Read the layout off the first lines of a file."""
    if not text.strip():
        raise InputError(f"{name} is empty. Export the table again.")
    if re.match(r'\s*(\{\s*"|\[\s*[\[{]|<[?!a-zA-Z][^,;\t\n]*>\s*[<\n])', text):
        raise InputError(f"{name} seems to be JSON, XML or HTML, not a table. Export it as CSV.")
    declared = re.match(r'"?sep=(.)"?\n', text)
    delimiter = delimiter or (declared[1] if declared else None)
    first = text[: text.find("\n")]
    if max(first.count(mark) for mark in ",;\t|") >= MOST_COLUMNS or len(first.split()) > 2 * MOST_COLUMNS:
        raise InputError(f"{name} has over {MOST_COLUMNS:,} columns. A table needs one observation in each row.")
    scored = []
    for candidate, weight in ({delimiter: 1.0} if delimiter else DELIMITERS).items():
        if (layout := _lay_out(text, candidate)) is not None:
            width = len(layout.names)
            # Under "x,y", the line 1,5 is two cells; under "x;y", 1,5;2,5 is two and not three.
            scored.append(
                (weight * layout.digits * (1 if layout.has_header else 0.5) * (1 if width > 1 else 0.3), layout)
            )
    if not scored:
        raise InputError(
            f"{name} has no rows of numbers. Check that it is the right file; "
            "if its cells are separated in an unusual way, name the separator with --delimiter."
        )
    layout = max(scored, key=lambda pair: pair[0])[1]
    if not layout.has_header and not delimiter:
        _refuse_unmatched_header(text, name, layout)
    return layout


def _lay_out(text: str, delimiter: str) -> Layout | None:
    lines = list(islice(split(text, delimiter), SURVEYED_LINES))
    count = max(SAMPLE_CELLS // max([1, *(len(row) for _, row in lines)]), LEAST_SAMPLE_ROWS)
    valued = list(islice((row for _, row in reversed(lines) if any(map(holds_value, row))), count))[::-1]
    # Where every row starts with #, that is a label or a colour.
    has_comments = not all(re.fullmatch(r"#\w+", row[0]) for row in valued[len(valued) // 2 :])
    valued = [row for row in valued if not (has_comments and is_comment(row))]
    if not valued:
        return None
    late = valued[len(valued) // 2 :]  # Titles and export details come early.
    late = [row for row in late if not is_total(row)] or late
    width = Counter(map(len, late)).most_common(1)[0][0]
    kinds = column_kinds([row for row in late if len(row) == width], width)
    rows = [(line, row) for line, row in lines if any(row)]
    first = next((i for i, (_, row) in enumerate(rows) if _is_data(row, kinds, has_comments)), None)
    if first is None:
        return None
    if first + 1 < len(rows) and _are_numbered_names(rows[first][1], rows[first + 1][1]):
        first += 1
    has_row_names = kinds[0][0] == TEXT or counts_rows([row[0] for row in late])
    aligned = text.split("\n", rows[first][0])[rows[first - 1][0]] if first and delimiter == SPACES else ""
    names, first = _find_header([row for _, row in rows[:first]], kinds, has_row_names, aligned)
    sample = [row for _, row in rows[first : first + SAMPLE_ROWS] if not (has_comments and is_comment(row))]
    digits = sum(len(cell) for _, row in rows[first:][-LEAST_SAMPLE_ROWS:] for cell in row[:width] if holds_value(cell))
    unused = sum(all(map(holds_value, filter(None, row))) for _, row in rows[: max(first - 1, 0)])
    return Layout(delimiter, names or [""] * width, rows[first][0], sample, bool(names), has_comments, digits, unused)


def _are_numbered_names(row: Row, below: Row) -> bool:
    """Whether a row of numbers is a header: pandas' for columns with no name, or years over other values."""

    def years(cells: Row) -> list[bool]:
        return [bool(re.fullmatch(r"(19|20)\d\d", cell)) for cell in cells if holds_value(cell)]

    is_years = len(years(row)) > 1 and all(years(row)) and not any(years(below)) and not holds_value(row[0])
    return is_years or row == ["", *map(str, range(len(row) - 1))]


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells are whole numbers that go up by one."""
    return all(cell.isdecimal() for cell in cells) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def is_comment(row: Row) -> bool:
    return bool(row and re.match(COMMENT, row[0]) and (row[0] == "#" or classify(row[0])[0] != EMPTY))


def is_total(row: Row) -> bool:
    return bool(TOTALS.fullmatch(next(filter(None, row), "")))


def _matches(row: Row, kinds: list[Kind]) -> list[bool]:
    """For each filled cell under a column of values, whether it is such a value."""
    return [
        classify(cell) in (kind, (kind[0], ""))
        for cell, kind in zip(row, kinds, strict=False)
        if kind[0] not in (TEXT, EMPTY) and classify(cell)[0] != EMPTY
    ]


def _is_data(row: Row, kinds: list[Kind], has_comments: bool) -> bool:
    matches = _matches(row, kinds)
    filled = max((column for column, kind in enumerate(kinds) if kind[0] not in (TEXT, EMPTY)), default=0)
    return len(row) > filled and bool(matches) and all(matches) and not (has_comments and is_comment(row))


def _may_be_data(row: Row, kinds: list[Kind]) -> bool:
    matches = _matches(row, kinds)
    return not is_comment(row) and not _is_rule(row) and (any(matches) or not matches)


def _is_rule(row: Row) -> bool:
    return all(re.fullmatch(r"[-=:_+]*", cell) for cell in row)


def _find_header(above: list[Row], kinds: list[Kind], has_row_names: bool, aligned: str) -> tuple[Row, int]:
    """The names, if any, and the index of the first row below them.

    `above` ends before the first clean row. `aligned` is its last line as typed, if spaces separate the cells.
    """
    width, first = len(kinds), len(above)
    # Rows with a mistyped cell are data too, and must be counted as left out.
    mixed = list(takewhile(lambda row: len(row) == width and _may_be_data(row, kinds), reversed(above)))
    first -= len(mixed)
    for pattern in (r"\s+(?![\[(])", r"\t+| {2,}"):  # Names such as "time (s)" hold spaces themselves.
        cells = re.split(pattern, aligned.strip(" \t#%"))
        if aligned and not mixed and len(cells) == width and len(above[-1]) > width:
            above = [*above[:-1], cells]
    candidates = [_as_names(row, kinds, has_row_names) for row in above[:first]]
    for index in reversed(range(first)):
        # Between spaces, one word too many may belong to any name.
        if (names := candidates[index]) and not (aligned and len(names) > width):
            is_units = all(UNIT.fullmatch(cell) for cell in names)
            return (candidates[index - 1] if is_units and index and candidates[index - 1] else names), first
        if not is_comment(above[index]) and first - index > 2:
            break
    if len(mixed) == 1 and any(_matches(mixed[0], kinds)):
        return mixed[0], first + 1  # Names that are numbers, as in "wavelength,400,500".
    return [], first


def _as_names(row: Row, kinds: list[Kind], has_row_names: bool) -> Row:
    """The row as one name for each column, or nothing if it cannot be a header."""
    if _is_rule(row):
        return []
    if row[0].endswith(":") and len(row) == len(kinds) + 1:
        row = row[1:]
    if is_comment(row) and not (row[0] in ("#", "%") and len(row) == len(kinds)):
        row = [re.sub(COMMENT, "", row[0]).strip(), *row[1:]]
        row = row if row[0] else row[1:]
        if len(row) != len(kinds):
            return []
    if len(row) == len(kinds) - 1 and len(row) > 1 and kinds[-1][0] != EMPTY and has_row_names:
        row = ["", *row]  # R and pandas write no name over the row names.
    named = [bool(cell) for cell, kind in zip_longest(row, kinds) if kind and kind[0] not in (TEXT, EMPTY)]
    # The first column may be row numbers, which often have no name.
    if not any(named) or not all(named[1:] if len(named) > 2 else named[-1:]) or any(_matches(row, kinds)):
        return []
    if len(list(filter(None, row))) > len(kinds) + 1 or (len(named) == 2 and not named[0] and row[0]):
        return []
    return row + [""] * (len(kinds) - len(row))


def _refuse_unmatched_header(text: str, name: str, layout: Layout) -> None:
    """A header with too few names means that commas split numbers in two."""
    above = [row for line, row in islice(split(text, layout.delimiter), layout.skip) if line == layout.skip - 1]
    if layout.delimiter != "," or not above or is_comment(above[0]) or not any(above[0]):
        return
    digits_only = all(re.fullmatch(r"[-+]?\d*", cell) for row in layout.sample for cell in row)
    if digits_only and len(above[0]) < len(layout.names) <= 2 * len(above[0]):
        raise InputError(
            f"{name} has {len(above[0])} column name{'s' * (len(above[0]) > 1)} over rows of {len(layout.names)} "
            f"cells, such as {','.join(layout.sample[0])!r}. If those commas are decimal commas, save it with "
            'semicolons between the cells; if they all separate cells, say so with --delimiter ",".'
        )
