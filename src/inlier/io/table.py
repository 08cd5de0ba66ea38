"""A table whose columns become arrays on request. DuckDB splits and converts the cells, one pass a request."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from inlier.errors import InputError
from inlier.io import cells, dates
from inlier.io.cells import CLOCK, DATE, NUMBER, TEXT, quote
from inlier.io.columns import Column, default_columns, find_column, listing, named_columns, printable
from inlier.io.layout import SAMPLE_ROWS

MOST_ROWS_NAMED = 5


@dataclass(frozen=True)
class Numbers:
    """Columns as float64 `values` of shape (n, k), with NaN for a cell that holds no number.

    Dates are seconds since 1970 in UTC, and clock times are seconds. Each of `notes` is a sentence that says
    which rows are unusable and why, counting the rows of data from 1.
    """

    values: np.ndarray
    notes: list[str]


class Table:
    """An open table; `read_table` makes one.

    Attributes
    ----------
    name : str
        The file's name, for messages.
    columns : list of Column
    """

    def __init__(self, name: str, folder: TemporaryDirectory[str], decimal: str | None, date_format: str | None):
        self.name = name
        self.columns: list[Column] = []
        self.notes: list[str] = []
        self.delimiter = ","
        self.folder = folder
        # Without the first two settings DuckDB would fetch extensions from the network.
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.database = duckdb.connect(config=settings | {"temp_directory": folder.name})
        self.database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # This optimiser would run the patterns meant for unusual cells on every cell, at 17 times the cost.
        self.database.execute("SET disabled_optimizers = 'common_subexpressions'")
        self._decimal, self._date_format = decimal, date_format

    def close(self) -> None:
        """Remove the working copy now, rather than when the table is collected."""
        self.database.close()
        self.folder.cleanup()

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def column(self, name: str) -> Column:
        """The column with this name, in any case and with or without its unit, or with this number from 1."""
        return find_column(self.columns, name, self.name)

    def choose(
        self,
        wanted: str | Sequence[str] | None,
        counts: Container[int],
        need: str,
        known: Iterable[Sequence[str]] = (),
        without: Container[Column | None] = (),
    ) -> list[Column]:
        """The columns that the user `wanted`, or else those that the user must mean.

        Parameters
        ----------
        wanted : text such as "a,b,3", a list of names, or None
        counts : the numbers of columns that would do
        need : a sentence for errors, such as "A plane needs 3 columns: x, y, z."
        known : sets of lower-case names that pick themselves, the preferred first
        without : columns that serve another purpose
        """
        if wanted is None:
            free = [column for column in self.columns if column not in without]
            return default_columns(free, counts, known, self.name, need)
        chosen = named_columns(self.columns, wanted, self.name)
        if len(chosen) not in counts:
            raise InputError(f"{need} You named {len(chosen)}. The file has {listing(self.columns)}.")
        return chosen

    def numbers(self, columns: Sequence[Column]) -> Numbers:
        """Convert these columns. Every row of data is kept, usable or not."""
        selected = [
            f"coalesce({self._value_sql(column)}, CASE WHEN {_missing_sql(column)} THEN 'nan'::DOUBLE END) AS v{place}"
            for place, column in enumerate(columns)
        ]
        with self.querying():
            fetched = self.database.sql(f"SELECT {', '.join(selected)}, ragged FROM cells").fetchnumpy()
        ragged = np.asarray(fetched["ragged"])
        values, blamed = np.empty((len(ragged), len(columns))), ragged.copy()
        notes = self.notes + _left_out(ragged, "the number of cells is wrong")
        for place, column in enumerate(columns):
            converted = fetched.pop(f"v{place}")
            values[:, place], unread = np.ma.filled(converted, np.nan), np.ma.getmaskarray(converted)
            if not np.isfinite(values[:, place]).all():
                notes += self._explain(column, values[:, place], unread, ~blamed)
                blamed |= ~np.isfinite(values[:, place])
        values[ragged] = np.nan
        return Numbers(values, notes)

    def texts(self, column: Column) -> list[str]:
        """The cells of a column as they are typed."""
        with self.querying():
            return list(self.database.sql(f"SELECT {_text_sql(column)} AS cell FROM cells").fetchnumpy()["cell"])

    def cells_at(self, columns: Sequence[Column], rows: np.ndarray) -> list[tuple[str, ...]]:
        """The cells of a few rows as they are typed; `rows` count from 0 and rise."""
        early = f"SELECT *, row_number() OVER () - 1 AS place FROM (SELECT * FROM cells LIMIT {int(rows[-1]) + 1})"
        query = (
            f"SELECT {', '.join(map(_text_sql, columns))} FROM ({early}) WHERE place IN ({', '.join(map(str, rows))})"
        )
        with self.querying():
            return self.database.sql(query + " ORDER BY place").fetchall()

    def groups(self, column: Column) -> dict[str, np.ndarray]:
        """The row numbers from 0 for each distinct cell of a column, in order of first appearance."""
        numbered = f"SELECT nfc_normalize({_text_sql(column)}) AS cell, row_number() OVER () - 1 AS place FROM cells"
        with self.querying():
            query = f"SELECT cell, list(place) AS places FROM ({numbered}) GROUP BY cell ORDER BY min(place)"
            found = self.database.sql(query).fetchnumpy()
        return {cell: np.sort(rows) for cell, rows in zip(found["cell"], found["places"], strict=True)}

    def decimal_mark(self, column: Column) -> str:
        """The decimal mark of a column: as given, as its numbers show, or as the other columns show."""
        return self._decimal or _shown_mark([column]) or self._common_mark or self._mark_in_whole(column)

    @cached_property
    def _common_mark(self) -> str | None:
        return _shown_mark([column for column in self.columns if column.kind == NUMBER and not column.is_typed])

    def stored_sql(self) -> list[str]:
        """SQL for each column in a format that has types: its values if all can be read, or else its text."""
        stored, values = [f"c{column.index}" for column in self.columns], {}
        for column in self.columns:
            if column.kind == DATE or (column.kind == NUMBER and not column.is_typed):
                with suppress(InputError):  # Ambiguous, but not used in the fit.
                    values[column] = self._value_sql(column)
        tests = [f"bool_or({value} IS NULL AND NOT {_missing_sql(column)})" for column, value in values.items()]
        unread = self._row(f"SELECT {', '.join(tests)} FROM cells") if tests else ()
        for (column, value), has_text in zip(values.items(), unread, strict=True):
            if not has_text:
                stored[column.index] = f"make_timestamp(round({value} * 1e6)::BIGINT)" if column.kind == DATE else value
        return stored

    @contextmanager
    def querying(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours."""
        try:
            yield
        except duckdb.Error as error:
            cause = printable(str(error).partition("\n")[0].replace(self.folder.name, ""))
            raise InputError(f"Cannot read {self.name}: it may be damaged or cut short ({cause}).") from error
        except RuntimeError as error:
            if "interrupted" in str(error):  # DuckDB's answer to Ctrl-C.
                raise KeyboardInterrupt from error
            raise

    def _row(self, query: str) -> tuple[Any, ...]:
        with self.querying():
            return next(iter(self.database.sql(query).fetchall()), ())

    def _value_sql(self, column: Column) -> str:
        cell = f"c{column.index}"
        if column.clock_index is not None:
            day, clock = self.columns[column.index], self.columns[column.clock_index]
            return f"({self._value_sql(day)} + {self._value_sql(clock)})"
        if column.kind == DATE and column.unit == dates.SERIAL_DAYS:
            days = self._value_sql(replace(column, kind=NUMBER, unit=""))
            return f"(({days} - {dates.SERIAL_OF_1970}) * {dates.DAY_SECONDS})"
        if column.is_typed:
            return f"epoch({cell})" if column.kind in (DATE, CLOCK) else f"{cell}::DOUBLE"
        if column.kind == DATE:
            return dates.date_sql(cell, self._date_formats(column))
        if column.kind == CLOCK:
            return dates.clock_sql(cell)
        if column.kind == TEXT:
            example = next(cell for cell in column.sample if cells.classify(cell)[0] == TEXT)
            raise InputError(
                f"The column {column.name} of {self.name} holds text, such as {example[:40]!r}, not numbers. "
                "Pick other columns with --columns; if these are dates, give their --date-format."
            )
        return cells.number_sql(cell, self.decimal_mark(column), column.unit)

    def _mark_in_whole(self, column: Column) -> str:
        """Search the whole column for a number that settles its mark, and refuse to guess if one is needed."""
        if len(column.sample) < SAMPLE_ROWS and not any("," in cell or "." in cell for cell in column.sample):
            return "."  # The sample is the whole column.
        cell, either = f"c{column.index}", quote(cells.EITHER_MARK)
        marked = f"SELECT {cells.bare_sql(cell, column.unit)} AS t FROM cells WHERE contains({cell}, ',')"
        clear = f"{marked} OR contains({cell}, '.')"
        spelt = quote("|".join(cells.SPELLINGS.values()))
        # Points alone are decimal points, so a column of them need not be searched.
        if not any("." in cell for cell in column.sample) or self.delimiter == ";":
            found = self._row(
                f"SELECT t FROM ({clear}) WHERE regexp_full_match(t, {spelt}) AND NOT regexp_full_match(t, {either})"
                " LIMIT 1"
            )
            if mark := cells.shown_mark(found):
                return mark
        doubtful = self._row(f"SELECT t FROM ({marked}) WHERE regexp_full_match(t, {either}) LIMIT 1")
        # Beside whole hundreds, and between semicolons, 1.234 may well be the next whole number.
        if not doubtful and self.delimiter == ";" and any(re.fullmatch(r"\d{3}", cell) for cell in column.sample):
            doubtful = tuple(cell for cell in column.sample if re.fullmatch(cells.EITHER_MARK, cell))
        if doubtful:
            number = doubtful[0]
            mark, other = (",", ".") if "," in number else (".", ",")
            raise InputError(
                f"In the column {column.name} of {self.name}, {number} could be {number.replace(',', '.')} or "
                f'{number.replace(mark, "")}. Say which with --decimal "{mark}" or --decimal "{other}".'
            )
        return "."

    def _date_formats(self, column: Column) -> list[str]:
        """The one reading that suits every date of the column."""
        ways = dates.readings(column.sample)
        if self._date_format and dates.count_matches(column.sample, self._date_format):
            return next((way for way in ways if self._date_format in way), [self._date_format])
        if self._date_format:
            ways = [way for way in ways if self._date_format in way]  # The date alone settles the order.
            if not ways:
                raise InputError(
                    f"The dates in the column {column.name} of {self.name}, such as {column.sample[0]!r}, "
                    f"do not have the --date-format {self._date_format}."
                )
        if len(ways) == 1:
            return ways[0]
        read = [dates.date_sql(f"c{column.index}", way) for way in ways]
        readable, *counts = self._row(
            f"SELECT count(coalesce({', '.join(read)})), {', '.join(f'count({each})' for each in read)} FROM cells"
        )
        complete = [place for place, count in enumerate(counts) if count == readable]
        rivals = complete or range(len(ways))
        differ = " OR ".join(f"{read[rivals[0]]} IS DISTINCT FROM {read[place]}" for place in rivals)
        doubtful = self._row(f"SELECT c{column.index} FROM cells WHERE {differ} LIMIT 1")
        if doubtful:
            options = " or ".join(f'--date-format "{min(ways[place], key=len)}"' for place in rivals)
            raise InputError(
                f"In the column {column.name} of {self.name}, it is unclear which part of a date such as "
                f"{doubtful[0].strip()} is the day. Say which with {options}."
            )
        return ways[rivals[0]]

    def _explain(self, column: Column, values: np.ndarray, unread: np.ndarray, fresh: np.ndarray) -> list[str]:
        notes = _left_out(fresh & np.isnan(values) & ~unread, f"{column.name} has no value")
        notes += _left_out(fresh & np.isinf(values), f"{column.name} is infinite")
        if (unread & fresh).any():
            example = self.cells_at([column], np.flatnonzero(unread & fresh)[:1])[0][0]
            kind = {DATE: "a date", CLOCK: "a time"}.get(column.kind, "a number")
            notes += _left_out(fresh & unread, f"{column.name} is not {kind}, as in {example[:40]!r}")
        return notes


def _shown_mark(columns: list[Column]) -> str | None:
    return cells.shown_mark(cells.bare(cell, column.unit) for column in columns for cell in column.sample)


def _text_sql(column: Column) -> str:
    clock = "" if column.clock_index is None else f", c{column.clock_index}"
    return f"trim(concat_ws(' ', c{column.index}{clock}))"


def _missing_sql(column: Column) -> str:
    return "true" if column.is_typed else cells.missing_sql(f"c{column.index}")


def _left_out(mask: np.ndarray, reason: str) -> list[str]:
    rows = np.flatnonzero(mask) + 1
    if not len(rows):
        return []
    named = ", ".join(map(str, rows[:MOST_ROWS_NAMED])) + ", ..." * (len(rows) > MOST_ROWS_NAMED)
    plural = "s" * (len(rows) > 1)
    return [f"{len(rows):,} row{plural} left out: {reason} (row{plural} {named})."]
