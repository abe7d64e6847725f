"""Formats that name their own columns: JSON Lines and Parquet."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from whyerr._core.errors import InputError, require
from whyerr._tables import source
from whyerr._tables.cells import Grid, TextColumn, tidy
from whyerr._tables.columns import MOST_LABELS_COMPARED, reconcile_labels
from whyerr._tables.pandas_versions import holds_text, to_text
from whyerr._tables.reading import Reading, find_column, quoted
from whyerr._tables.workbook import as_text


def read_json_lines(stream: IO[bytes], reading: Reading) -> Grid:
    """One object to a line. Nested objects become columns such as `address.town`; an absent key is a missing value."""
    # Each column holds the positions of its rows and their cells, so that absent keys cost nothing until the end.
    columns: dict[str, tuple[list[int], list[str]]] = defaultdict(lambda: ([], []))
    exact: dict[str, set[str]] = defaultdict(set)
    rows: list[int] = []
    skipped, n_filled = set(reading.skip_rows), 0
    for number, line in enumerate(source.lines(stream, source.find_encoding(stream, reading), reading), 1):
        if number in skipped or not line.strip():
            continue
        for name, value in _fields(line, number):
            cell = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else as_text(value)
            reading.check("characters in a cell", len(cell), f"A cell in row {number}")
            positions, texts = columns[name]
            if positions and positions[-1] == len(rows):
                raise InputError(f"Row {number} has the key {quoted(name)} twice. Rename one.")
            positions.append(len(rows))
            texts.append(_encodable(cell))
            n_filled += 1
            if type(value) is float and np.isfinite(value):
                exact[name].add(cell)
        rows.append(number)
        reading.check("columns", len(columns))
        reading.check("cells in a table", len(columns) * len(rows))
        reading.check("absent keys", len(columns) * len(rows) - n_filled)
    cells = []
    for name, (positions, texts) in columns.items():
        column = np.full(len(rows), "", dtype=object)
        column[positions] = texts
        cells.append(TextColumn.of(column, exact[name]))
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
    raise InputError(
        f"Row {number} is not JSON Lines ({problem}). Write one object to a line, or give --skip-rows {number}."
    )


def _flattened(pairs: tuple[tuple[str, Any], ...], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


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
    frame = frame.drop(columns=[find_column(name, frame.columns) for name in reading.drop])
    for name in [find_column(name, frame.columns) for name in reading.text]:
        frame[name] = to_text(frame[name])
    for name in [name for name, cells in frame.items() if holds_text(cells)]:
        frame[name] = frame[name].mask(frame[name].isin(reading.missing))
        counts = frame[name].value_counts()
        if len(counts) <= MOST_LABELS_COMPARED:
            labels = reconcile_labels(name, list(counts.index), counts.to_numpy, reading)
            if reading.merge_labels:
                frame[name] = frame[name].map(dict(zip(counts.index, labels, strict=True)))
    return frame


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
