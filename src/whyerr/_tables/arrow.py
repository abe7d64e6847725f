"""Parquet files, folders of them, and Arrow files. They know their own types, so nothing is guessed."""

import io
from pathlib import Path
from typing import Any

import pandas as pd

from whyerr._core.errors import InputError, require
from whyerr._core.wording import count
from whyerr._tables.columns import EXACT_INTEGERS
from whyerr._tables.frames import check_shape, read_as, with_options
from whyerr._tables.reading import Reading, listed, quoted

# These keep old versions of their rows in the same folder.
_VERSIONED = {"_delta_log": "a Delta Lake", "metadata/*.metadata.json": "an Iceberg", ".hoodie": "a Hudi"}


def read_parquet(content: bytes, reading: Reading) -> pd.DataFrame:
    require("pyarrow", "Reading Parquet")
    import pyarrow.parquet as pq

    with read_as("Parquet"):
        _check_parquet([io.BytesIO(content)], len(content), reading)
        return _as_frame(pq.ParquetFile(io.BytesIO(content)).read(), reading)


def read_parquet_folder(folder: Path, reading: Reading) -> pd.DataFrame:
    """Its files in the order of their names. Subfolders such as `year=2024` give columns."""
    for pattern, name in _VERSIONED.items():
        if any(folder.glob(pattern)):
            raise InputError(f"The folder is {name} table, which whyerr does not read. Export it as Parquet.")
    shown = (each for each in folder.rglob("*") if not any(_is_hidden(part) for part in each.relative_to(folder).parts))
    is_parquet = {each: _is_parquet(each) for each in sorted(shown) if each.is_file()}
    files = [each.as_posix() for each in is_parquet if is_parquet[each]]
    if not files:
        raise InputError(f"{str(folder)!r} is a folder with no Parquet files in it. Give the path of one file.")
    if others := [quoted(each.name) for each in is_parquet if not is_parquet[each]]:
        reading.note("Left out files that are not Parquet: ", listed(others), ".")
    require("pyarrow", "Reading Parquet")
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    with read_as("Parquet", "Check that the folder holds the parts of one table, each of them whole"):
        reading.check("bytes in a file", size := sum(Path(each).stat().st_size for each in files), "The folder")
        _check_parquet(files, size, reading)
        options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": folder.as_posix()}
        # Left alone, the library takes the first file's columns for those of all.
        schemas = [pq.read_schema(each) for each in files]
        schema = pa.unify_schemas([ds.dataset(files, **options).schema, *schemas], promote_options="permissive")
        everywhere = set.intersection(*(set(each.names) for each in schemas))
        if lacking := sorted({name for each in schemas for name in each.names} - everywhere):
            reading.note(f"Some of the files lack {listed([*map(repr, lacking)])}, so their rows have gaps there.")
        reading.note(f"Read {count(len(files), 'Parquet file')} as one table, in the order of their names.")
        return _as_frame(ds.dataset(files, schema, **options).to_table(), reading)


def read_arrow(content: bytes, reading: Reading) -> pd.DataFrame:
    """The file format, which is also Feather's, or the stream format."""
    pa = require("pyarrow", "Reading Arrow")
    with read_as("Arrow"):
        if content.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(content)
            unread = map(reader.get_batch, range(reader.num_record_batches))
        else:
            unread = reader = pa.ipc.open_stream(content)
        batches, size = [], 0
        for batch in unread:
            batches.append(batch)
            reading.check_unpacked(size := size + batch.nbytes, len(content))
        table = pa.Table.from_batches(batches, reader.schema)
        check_shape(table.num_rows, table.num_columns, reading)
        return _as_frame(table, reading)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_")) and "=" not in name


def _is_parquet(file: Path) -> bool:
    """By its name too, so that a damaged part is refused and not left out."""
    with file.open("rb") as stream:
        return stream.read(4) == b"PAR1" or file.suffix == ".parquet"


def _check_parquet(sources: list[Any], packed: int, reading: Reading) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    metas = [pq.read_metadata(each) for each in sources]
    n_rows, n_columns = sum(meta.num_rows for meta in metas), max(meta.num_columns for meta in metas)
    groups = [meta.row_group(i) for meta in metas for i in range(meta.num_row_groups)]
    reading.check("columns", n_columns)
    reading.check("unpacked bytes", sum(group.total_byte_size for group in groups))
    reading.check_unpacked(n_rows * n_columns, packed)
    check_shape(n_rows, n_columns, reading)
    unpacked = 0
    for source, meta in zip(sources, metas, strict=True):
        schema = meta.schema.to_arrow_schema()
        texts = [each.name for each in schema if each.type in (pa.string(), pa.large_string(), pa.binary())]
        # As dictionaries first: a long text repeated in every row is tiny in the file and huge in memory.
        for batch in pq.ParquetFile(source, read_dictionary=texts).iter_batches(columns=texts) if texts else ():
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                lengths = pc.binary_length(column.dictionary).take(column.indices)
                reading.check("characters in a cell", pc.max(lengths).as_py() or 0, f"A cell in column {name!r}")
                unpacked += pc.sum(lengths).as_py() or 0
                reading.check("unpacked bytes", unpacked)


def _as_frame(table: Any, reading: Reading) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.compute as pc

    exact = {}
    for j, (each, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if pa.types.is_decimal(each.type):
            table = table.set_column(j, each.name, column.cast(pa.string()).cast(pa.float64()))
        elif pa.types.is_integer(each.type) and 0 < column.null_count < len(column):
            # pandas would hold whole numbers beside a gap as floats.
            largest = max(map(abs, pc.min_max(column).as_py().values()))
            if largest >= EXACT_INTEGERS:
                exact[each.name] = pd.array(column.to_pylist(), "Int64" if largest < 2**63 else "UInt64")
    frame = table.to_pandas(date_as_object=False)
    if any(name not in (None, "__null_dask_index__") for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.reset_index(drop=True).rename(columns=str)
    return with_options(frame.assign(**{name: each for name, each in exact.items() if name in frame}), reading)
