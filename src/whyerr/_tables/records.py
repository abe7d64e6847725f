"""Formats that name their own columns: JSON Lines, Parquet and ARFF."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, Any

import arff
import numpy as np
import pandas as pd

from whyerr._core.errors import InputError, require
from whyerr._tables import numbers
from whyerr._tables.cells import Grid, TextColumn, holds_text, tidy
from whyerr._tables.columns import MOST_LABELS_COMPARED, reconcile_labels
from whyerr._tables.reading import Reading, find_column, quoted
from whyerr._tables.workbook import as_text

_ARFF_TYPE = re.compile(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(date|integer)\b(.*)""")
_DATE_CODES = {"yyyy": "%Y", "yy": "%y", "MMM": "%b", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


def read_json_lines(text: bytes, reading: Reading) -> Grid:
    """One object to a line. Nested objects become columns such as `address.town`; an absent key is a missing value."""
    # Each column holds its cells by position, so that absent keys cost nothing until the end.
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    exact: dict[str, set[str]] = defaultdict(set)
    rows: list[int] = []
    skipped, n_filled = set(reading.skip_rows), 0
    for number, line in enumerate(map(bytes.decode, io.BytesIO(text)), 1):
        reading.check("characters in a line", len(line))
        if number in skipped or not line.strip():
            continue
        for name, value in _fields(line, number):
            cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else as_text(value)
            reading.check("characters in a cell", len(cell), f"A cell in row {number}")
            if len(rows) in columns[name]:
                raise InputError(f"Row {number} has the key {quoted(name)} twice. Rename one.")
            columns[name][len(rows)] = _encodable(cell)
            n_filled += 1
            if type(value) is float and np.isfinite(value):
                exact[name].add(cell)
        rows.append(number)
        reading.check("columns", len(columns))
        reading.check("cells in a table", len(columns) * len(rows))
        reading.check("absent keys", len(columns) * len(rows) - n_filled)
    if not rows:
        raise InputError("The file has no rows of data. Check the export, or --skip-rows.")
    spread = (np.array([cells.get(i, "") for i in range(len(rows))], object) for cells in columns.values())
    cells = map(TextColumn.of, spread, (exact[name] for name in columns))
    # JSON's own decimal mark is the point, as in a file separated by commas.
    return Grid([tidy(_encodable(name)) for name in columns], list(cells), np.array(rows, dtype=np.intp), ",")


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which no UTF-8 string can hold."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _fields(line: str, number: int) -> list[tuple[str, Any]]:
    try:
        record = json.loads(line, object_pairs_hook=tuple)
        if isinstance(record, tuple):
            return list(_flattened(record, ""))
        problem = "it holds no object"
    except (ValueError, RecursionError) as error:
        problem = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else "too large"
    mend = f"Write one object to a line, or give --skip-rows {number}."
    raise InputError(f"Row {number} is not JSON Lines ({problem}). {mend}")


def _flattened(pairs: tuple[tuple[str, Any], ...], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def read_arff(text: bytes, reading: Reading) -> pd.DataFrame:
    """Weka's format, with the types that it declares."""
    formats = {}

    def retyped(match: re.Match[str]) -> str:
        # The library knows no dates, and would cut the decimals that Weka allows in an integer.
        if is_date := match[2].lower() == "date":
            written = match[3].strip().strip('"').replace("'", "")
            formats[match[1].strip("'\"")] = re.sub("|".join(_DATE_CODES), lambda code: _DATE_CODES[code[0]], written)
        return f"@attribute {match[1]} {'string' if is_date else 'numeric'}"

    try:
        # The library also needs a space, not a tab, after each keyword.
        content = arff.loads(re.sub(r"(?m)^[ \t]*(@\w+)\t", r"\1 ", _ARFF_TYPE.sub(retyped, text.decode())))
        frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
        for name, kind in content["attributes"]:
            if name in formats:
                frame[name] = pd.to_datetime(frame[name], format=formats[name] or "ISO8601").dt.as_unit("us")
            elif kind != "STRING":
                frame[name] = frame[name].astype(float if isinstance(kind, str) else pd.CategoricalDtype(kind))
    except (arff.ArffException, ValueError, TypeError, IndexError) as error:
        raise InputError(f"The ARFF file cannot be read: {error} Mend it, or save it as CSV.") from error
    reading.check("columns", frame.shape[1])
    return _with_options(frame, reading)


def read_parquet(stream: IO[bytes], packed: int, reading: Reading) -> pd.DataFrame:
    """Parquet knows its own types, so nothing is guessed."""
    require("pyarrow", "Reading Parquet")
    try:
        frame = _parquet_frame(stream, packed, reading)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The Parquet file cannot be read ({error}). Export it again.") from error
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.reset_index(drop=True).rename(columns=str)
    if frame.columns.has_duplicates:
        raise InputError(f"Two columns are called {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")
    return _with_options(frame, reading)


def _with_options(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    frame = frame.drop(columns=[find_column(name, frame.columns) for name in reading.drop])
    for name in frame.columns if reading.missing else ():
        frame[name] = _without(frame[name], reading.missing)
    for name in [find_column(name, frame.columns) for name in reading.text]:
        # Before pandas 3, `astype` alone would spell a missing value as "nan".
        frame[name] = frame[name].astype("str").mask(frame[name].isna())
    for name in [name for name, cells in frame.items() if holds_text(cells)]:
        counts = frame[name].value_counts()
        if len(counts) <= MOST_LABELS_COMPARED:
            labels = reconcile_labels(name, list(counts.index), counts.to_numpy, reading)
            if reading.merge_labels:
                frame[name] = frame[name].map(dict(zip(counts.index, labels, strict=True)))
    return frame


def _without(cells: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The column with a gap for each cell that is spelled like one of `missing`, or is the same number."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.cat.categories
        return cells.cat.remove_categories(levels[_without(pd.Series(levels), missing).isna().to_numpy()])
    if cells.dtype.kind not in "iuf":
        return cells.mask(cells.astype("str").isin(missing)) if holds_text(cells) or cells.dtype.kind == "M" else cells
    for marker in filter(numbers.PLAIN.fullmatch, missing):
        cells = cells.mask((cells == float(marker)).fillna(False))
    return cells


def _parquet_frame(stream: IO[bytes], packed: int, reading: Reading) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    meta = pq.read_metadata(stream)
    reading.check("columns", meta.num_columns)
    reading.check("cells in a table", meta.num_rows * meta.num_columns)
    reading.check("unpacked bytes", sum(meta.row_group(i).total_byte_size for i in range(meta.num_row_groups)))
    reading.check_unpacked(meta.num_rows * meta.num_columns, packed)
    # A constant column takes no room in the file, and about eight bytes a row in memory.
    reading.check("unpacked bytes", 8 * meta.num_rows * meta.num_columns)
    schema = meta.schema.to_arrow_schema()
    texts = [each.name for each in schema if each.type in (pa.string(), pa.large_string(), pa.binary())]
    # As dictionaries first: a long text repeated in every row is tiny in the file and huge in memory.
    unpacked = 0
    for batch in pq.ParquetFile(stream, read_dictionary=texts).iter_batches(columns=texts) if texts else ():
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            lengths = pc.binary_length(column.dictionary).take(column.indices)
            reading.check("characters in a cell", pc.max(lengths).as_py() or 0, f"A cell in column {name!r}")
            unpacked += pc.sum(lengths).as_py() or 0
            reading.check("unpacked bytes", unpacked)
    table = pq.ParquetFile(stream).read()
    for j, each in enumerate(table.schema):
        if pa.types.is_decimal(each.type):
            table = table.set_column(j, each.name, table.column(j).cast(pa.string()).cast(pa.float64()))
    return table.to_pandas(date_as_object=False)
