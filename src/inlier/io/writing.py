"""Writing arrays as a table, alone or beside the rows that they came from."""

import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np

from inlier.errors import InputError
from inlier.io import cells
from inlier.io.cells import quote
from inlier.io.output import PathLike, whole_file
from inlier.io.table import Table

DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t"}
TABLE_SUFFIXES = (*DELIMITERS, ".parquet", ".xlsx")
MOST_SHEET_ROWS = 1_048_575
FORMULA = r"^\s*[-+=@]|^[\t\r]"
HARMLESS = r"(?i)\s*([-+]?[$€£¥]?[0-9.,' \xa0]*(e[-+]?[0-9]+)?\s*([a-zµ°%€$]{1,4})?|[-+]infinity)\s*"


def check_table_name(path: PathLike | None) -> None:
    """Refuse a name that ends in no known table format."""
    if path is not None and Path(path).suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(
            f"Cannot tell what kind of table {path} is to be. End its name in .csv, .tsv, .xlsx or .parquet."
        )


def write_table(
    path: PathLike,
    columns: Mapping[str, Any],
    beside: Table | None = None,
    inputs: Iterable[PathLike] = (),
    instead: Mapping[int, Any] | None = None,
) -> None:
    """Write named 1-D arrays as CSV, TSV, xlsx or Parquet, by the suffix of `path`; "-" is CSV on standard output.

    With `beside`, that table's own columns come first, as they were typed, and a CSV file keeps its semicolons
    and decimal commas. NaN becomes an empty cell. Text that a spreadsheet would run as a formula gets a leading
    apostrophe in delimited files. No path in `inputs` is ever overwritten. `instead` gives new values for
    columns of `beside`, by index.
    """
    database = beside.database if beside else duckdb.connect()
    own = beside.columns if beside else []
    added = {f"a{place}": _storable(values) for place, values in enumerate(columns.values())}
    replaced = {f"r{index}": _storable(values) for index, values in (instead or {}).items()}
    if added or replaced:
        database.register("added", added | replaced)
    rows = " POSITIONAL JOIN ".join(["cells"] * bool(beside) + ["added"] * bool(added or replaced))
    names = [column.name for column in own]
    for name in columns:
        while name.casefold() in map(str.casefold, names):
            name += "_new"
        names.append(name)
    fields = [f"{'r' if f'r{column.index}' in replaced else 'c'}{column.index}" for column in own] + list(added)
    if str(path) == "-":
        with TemporaryDirectory() as folder:
            _write_delimited(database, Path(folder) / "rows", rows, fields, names, ",", beside)
            with (Path(folder) / "rows").open("rb") as written:
                sys.stdout.flush()
                shutil.copyfileobj(written, sys.stdout.buffer)
        return
    check_table_name(path)
    suffix = Path(path).suffix.lower()
    with whole_file(path, inputs) as draft:
        try:
            if suffix in DELIMITERS:
                _write_delimited(database, draft, rows, fields, names, DELIMITERS[suffix], beside)
                return
            stored = beside.stored_sql() if beside else []
            for column in own:
                if beside and fields[column.index] not in replaced:
                    fields[column.index] = stored[column.index]
            if suffix == ".xlsx":
                _write_workbook(database.sql(f"SELECT {', '.join(fields)} FROM {rows}"), draft, names)
            else:
                _copy(database, draft, rows, fields, names, "FORMAT parquet")
        except duckdb.IOException as error:
            raise OSError(str(error)) from error


def _storable(values: Any) -> np.ndarray:
    array = np.ascontiguousarray(values)
    if array.dtype.kind == "b":
        return array.astype(np.int8)  # 1 and 0 mean the same in every language's spreadsheet.
    return array.astype(object) if array.dtype.kind == "U" else array


def _copy(database: Any, target: Path, rows: str, fields: list[str], names: list[str], options: str) -> None:
    selected = (f'{field} AS "{name.replace(chr(34), 2 * chr(34))}"' for field, name in zip(fields, names, strict=True))
    database.execute(
        f"COPY (SELECT {', '.join(selected)} FROM {rows}) TO {quote(str(target))} ({options}, USE_TMP_FILE false)"
    )


def _write_delimited(
    database: Any, target: Path, rows: str, fields: list[str], names: list[str], delimiter: str, beside: Table | None
) -> None:
    texts = [cell for column in (beside.columns if beside else []) if not column.is_typed for cell in column.sample]
    has_decimal_commas = cells.shown_mark(texts) == ","
    if beside and delimiter == "," and (beside.delimiter == ";" or has_decimal_commas):
        delimiter = ";"
    types = database.sql(f"SELECT {', '.join(fields)} FROM {rows}").types
    spelt = []
    for field, type_ in zip(fields, types, strict=True):
        if type_.id == "varchar":
            risky = f"regexp_matches({field}, {quote(FORMULA)}) AND NOT regexp_full_match({field}, {quote(HARMLESS)})"
            field = f"CASE WHEN {risky} THEN '''' || {field} ELSE {field} END"
        elif type_.id == "double" and has_decimal_commas:
            field = f"replace({field}::VARCHAR, '.', ',')"
        spelt.append(field)
    names = ["'" + name if re.match(FORMULA, name) else name for name in names]
    _copy(database, target, rows, spelt, names, f"FORMAT csv, HEADER, DELIMITER {quote(delimiter)}")


def _write_workbook(relation: Any, target: Path, names: list[str]) -> None:
    import xlsxwriter

    rows = relation.limit(MOST_SHEET_ROWS + 1).fetchall()
    if len(rows) > MOST_SHEET_ROWS:
        raise InputError(f"A sheet holds at most {MOST_SHEET_ROWS:,} rows. Write .csv or .parquet instead.")
    settings = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(target, settings | {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([names, *rows]):
            for column, value in enumerate(row):
                write = sheet.write_string if isinstance(value, str) else sheet.write  # write() runs "{=...}".
                write(place, column, value)
