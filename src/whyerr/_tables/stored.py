"""The formats that store their columns' types: Parquet, Arrow, Stata, SPSS, SAS, ARFF and libsvm."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd

from whyerr._core.errors import InputError, require
from whyerr._core.notes import Guess
from whyerr._core.wording import listed
from whyerr._tables.cells import PLAIN, holds_text
from whyerr._tables.columns import EXACT_INTEGERS, MOST_LABELS_COMPARED, integers_if_whole, reconcile_labels
from whyerr._tables.reading import Reading, find_column

_NUMBERS = ("floating", "integer", "mixed-integer-float")
# These keep old versions of their rows in the same folder.
_VERSIONED = {"_delta_log": "a Delta Lake", "metadata/*.metadata.json": "an Iceberg", ".hoodie": "a Hudi"}
# In a frame's `attrs`: that a column which it lacks is all zeros, and the columns that the file says are no features.
SPARSE, ROLES = "sparse", "roles"

_ARFF_TYPE = re.compile(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(date|integer|real|numeric)\b(.*)""")
_ARFF_DATA = re.compile(r"(?im)^[ \t]*@data\b.*")
_ARFF_WEIGHT = re.compile(r",?\s*\{\s*([-+\d.eE]+)\s*\}\s*$")
# Java's letters for the parts of a date. A run that is not listed counts as its first letter.
_DATE_CODES = {"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a"}
_DATE_CODES |= {"EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f"}
_DATE_CODES |= {"Z": "%z", "X": "%z", "z": "%Z"}


@contextmanager
def read_as(name: str, mend: str = "Export it again") -> Iterator[None]:
    """Around a library's reader, which may raise anything for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The {name} file cannot be read ({error}). {mend}.") from error


def check_shape(n_rows: int, n_columns: int, reading: Reading) -> None:
    reading.check("columns", n_columns)
    reading.check("cells in a table", n_rows * n_columns)
    # A constant or sparse column takes no room in the file, and about eight bytes a row in memory.
    reading.check("unpacked bytes", 8 * n_rows * n_columns)


def with_options(frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    _refuse_repeats(frame)
    reading.set_aside(frame.columns, lambda name: frame[name].array)
    frame = frame.drop(columns=list(reading.dropped))
    texts = [find_column(name, frame.columns) for name in reading.text]
    frame = _with_lists_spread(frame, texts, reading)
    for name in frame.columns if reading.missing else ():
        frame[name] = _without(frame[name], reading.missing)
    for name in texts:
        # Before pandas 3, `astype` alone would spell a missing value as "nan".
        frame[name] = frame[name].astype("str").mask(frame[name].isna())
    for name in [name for name, cells in frame.items() if holds_text(cells)]:
        counts = frame[name].value_counts()
        if len(counts) <= MOST_LABELS_COMPARED:
            labels = reconcile_labels(name, list(counts.index), counts.to_numpy, reading)
            if reading.merge_labels:
                frame[name] = frame[name].map(dict(zip(counts.index, labels, strict=True)))
    return frame


def spread_names(name: str, lists: Sequence[Any], reading: Reading) -> list[str]:
    """A column's name for each place, if these are lists of numbers of one length, as embeddings are."""
    if not len(lists) or not all(isinstance(each, list | np.ndarray) and len(each) == len(lists[0]) for each in lists):
        return []
    if not len(lists[0]) or any(pd.api.types.infer_dtype(each) not in _NUMBERS for each in lists):
        return []
    check_shape(len(lists), len(lists[0]), reading)
    names = [f"{name}.{place}" for place in range(len(lists[0]))]
    reading.note(Guess.SPREAD_LISTS, name, names[0], names[-1])
    return names


def _with_lists_spread(frame: pd.DataFrame, kept: Sequence[str], reading: Reading) -> pd.DataFrame:
    spread = {}
    for name in (name for name, dtype in frame.dtypes.items() if dtype == "object" and name not in kept):
        lists = frame[name].dropna()
        if names := spread_names(name, lists.to_numpy(), reading):
            spread[name] = pd.DataFrame(np.stack(lists.to_numpy()), lists.index, names).reindex(frame.index)
    if spread:
        frame = pd.concat([spread.get(name, frame[[name]]) for name in frame.columns], axis=1)
        _refuse_repeats(frame)
    return frame


def _refuse_repeats(frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        raise InputError(f"Two columns are called {frame.columns[frame.columns.duplicated()][0]!r}. Rename one.")


def _without(cells: pd.Series, missing: Sequence[str]) -> pd.Series:
    """The column with a gap for each cell that is spelled like one of `missing`, or is the same number."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = cells.cat.categories
        return cells.cat.remove_categories(levels[_without(pd.Series(levels), missing).isna().to_numpy()])
    if cells.dtype.kind not in "iuf":
        return cells.mask(cells.astype("str").isin(missing)) if holds_text(cells) or cells.dtype.kind == "M" else cells
    for marker in filter(PLAIN.fullmatch, missing):
        if (marked := (cells == float(marker)).fillna(False)).any():
            is_long = cells.dtype.kind != "f" and cells.abs().max() >= EXACT_INTEGERS
            cells = (cells.convert_dtypes() if is_long else cells).mask(marked)
    return cells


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
    if others := [each.name for each in is_parquet if not is_parquet[each]]:
        reading.note(Guess.NOT_PARQUET, others)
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
            reading.note(Guess.UNEVEN_PARTS, lacking)
        reading.note(Guess.PARQUET_PARTS, len(files))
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


def read_stata(content: bytes, reading: Reading) -> pd.DataFrame:
    options = {"convert_categoricals": False, "preserve_dtypes": False, "iterator": True}
    with read_as("Stata"), pd.read_stata(io.BytesIO(content), **options) as reader:
        frame, label_sets = reader.read(), reader.value_labels()
        # Its own conversion mixes labels with numbers, and fails where two codes share a label.
        labels = {name: label_sets.get(used, {}) for name, used in zip(frame, reader._lbllist, strict=True)}
    check_shape(len(frame), frame.shape[1], reading)
    return _labelled(frame, labels, reading)


def read_spss(content: bytes, reading: Reading) -> pd.DataFrame:
    return _by_readstat("SPSS", "read_sav", content, reading)


def read_sas(content: bytes, reading: Reading) -> pd.DataFrame:
    return _by_readstat("SAS", "read_xport" if content.startswith(b"HEADER") else "read_sas7bdat", content, reading)


def _by_readstat(name: str, function: str, content: bytes, reading: Reading) -> pd.DataFrame:
    read = getattr(require("pyreadstat", f"Reading {name}"), function)
    with read_as(name, "If its text is the cause, give --encoding, such as latin1. Otherwise export it again"):
        meta = read(io.BytesIO(content), metadataonly=True, encoding=reading.encoding)[1]
        check_shape(meta.number_rows or 0, meta.number_columns, reading)
        frame, meta = read(io.BytesIO(content), dates_as_pandas_datetime=True, encoding=reading.encoding)
    return _labelled(frame, meta.variable_value_labels, reading)


def _labelled(frame: pd.DataFrame, labels: Mapping[str, Mapping[Any, str]], reading: Reading) -> pd.DataFrame:
    """A column in which every code has a label becomes a category. These formats spell a gap in text as no letters."""
    columns, partly, as_numbers = {}, [], [find_column(name, frame.columns) for name in reading.numbers]
    for name, cells in frame.items():
        if holds_text(cells):
            cells = cells.mask(cells == "")
        known = {} if name in as_numbers else labels.get(name, {})
        codes = set(cells.dropna().unique()) if known else set()
        # Codes that the user calls gaps need no label, and are no level.
        if gaps := {code for code in codes if {_spelt(code), known.get(code)} & set(reading.missing)}:
            cells, codes = cells.mask(cells.isin(gaps)), codes - gaps
        if codes and codes <= known.keys():
            levels = dict.fromkeys(known[code] for code in sorted(codes))
            columns[name] = pd.Categorical(cells.map(known), list(levels))
        else:
            if some := sorted(codes & known.keys()):
                partly.append(f"{name!r} ({listed([*map(_spelt, some)])})")
            columns[name] = integers_if_whole(cells.to_numpy()) if cells.dtype.kind == "f" else cells
    if named := [name for name, cells in columns.items() if isinstance(cells, pd.Categorical)]:
        reading.note(Guess.LABELLED_CODES, named)
    if partly:
        reading.note(Guess.PARTLY_LABELLED, partly)
    return with_options(pd.DataFrame(columns), reading)


def _spelt(code: Any) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def read_libsvm(text: bytes, reading: Reading) -> pd.DataFrame:
    """The label is `label`, and the feature numbered 3 is `x3`."""
    from sklearn.datasets import load_svmlight_file

    with read_as("libsvm", "Give one label to a row, and features in rising order"):
        X, y, queries = load_svmlight_file(io.BytesIO(text), zero_based=True, query_id=True)
    first = int(X.indices.min() > 0)
    check_shape(X.shape[0], X.shape[1] - first, reading)
    frame = pd.DataFrame(X[:, first:].toarray(), columns=[f"x{j}" for j in range(first, X.shape[1])])
    if len(queries):
        if len(queries) < len(frame):
            raise InputError("Only some rows of the libsvm file have a qid. Give one to every row, or to none.")
        frame.insert(0, "qid", queries)
    frame.insert(0, "label", integers_if_whole(y))
    reading.note(Guess.LIBSVM_QUERIES if len(queries) else Guess.LIBSVM, first)
    frame = with_options(frame, reading)
    frame.attrs = {SPARSE: True, ROLES: {"group": "qid"} if len(queries) else {}}
    return frame


def read_arff(text: bytes, reading: Reading) -> pd.DataFrame:
    """Weka's format, with the types that it declares. Its rows' weights become a column."""
    formats, roles = {}, {}

    def retyped(match: re.Match[str]) -> str:
        # The library knows no dates or ranges, and would cut the decimals that Weka allows in an integer.
        if is_date := match[2].lower() == "date":
            formats[match[1].strip("'\"")] = _date_format(match[3].strip())
        return f"@attribute {match[1]} {'string' if is_date else 'numeric'}"

    with read_as("ARFF", "Mend it, or save it as CSV"):
        header, _, data = _ARFF_DATA.sub("\0", text.decode(), count=1).partition("\0")
        lines = data.split("\n")
        weights = [_ARFF_WEIGHT.search(line[-40:]) for line in lines if line.strip()[:1] not in ("", "%")]
        data = "\n".join(_ARFF_WEIGHT.sub("", line) for line in lines) if any(weights) else data
        # The library also needs a space, not a tab, after each keyword.
        header = re.sub(r"(?m)^[ \t]*(@\w+)\t", r"\1 ", _ARFF_TYPE.sub(retyped, header))
        content = arff.loads(f"{header}@data{data}")
        frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
        for name, kind in content["attributes"]:
            if name in formats:
                moments = pd.to_datetime(frame[name], format=formats[name] or "ISO8601", utc=True)
                frame[name] = moments.dt.tz_localize(None).dt.as_unit("us")
            elif kind != "STRING":
                frame[name] = frame[name].astype(float if isinstance(kind, str) else pd.CategoricalDtype(kind))
        if any(weights):
            name = roles["weight"] = "instance weight" if "weight" in frame else "weight"
            frame[name] = np.array([float(each[1]) if each else 1.0 for each in weights])
            reading.note(Guess.WEIGHTS, name)
    reading.check("columns", frame.shape[1])
    frame = with_options(frame, reading)
    frame.attrs = {ROLES: roles}
    return frame


def _date_format(written: str) -> str:
    """From Java's pattern, in which quoted letters stand for themselves."""
    if written[:1] in ("'", '"') and written[-1] == written[0]:
        written = written[1:-1].replace("\\'", "'")

    def code(match: re.Match[str]) -> str:
        return match[1] if match[1] is not None else _DATE_CODES.get(match[0]) or _DATE_CODES.get(match[2], match[0])

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", code, written)
