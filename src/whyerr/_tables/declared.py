"""The formats of statistics packages and of learning tools: Stata, SPSS, SAS, ARFF and libsvm."""

import io
import re
from collections.abc import Mapping
from typing import Any

import arff
import numpy as np
import pandas as pd

from whyerr._core.errors import InputError, require
from whyerr._tables.cells import holds_text
from whyerr._tables.columns import narrowed
from whyerr._tables.frames import check_shape, read_as, with_options
from whyerr._tables.reading import Reading, find_column, listed

# In a frame's `attrs`: that a column which it lacks is all zeros, and the columns that the file says are no features.
SPARSE, ROLES = "sparse", "roles"

_ARFF_TYPE = re.compile(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(date|integer|real|numeric)\b(.*)""")
_ARFF_DATA = re.compile(r"(?im)^[ \t]*@data\b.*")
_ARFF_WEIGHT = re.compile(r",?\s*\{\s*([-+\d.eE]+)\s*\}\s*$")
# Java's letters for the parts of a date. A run that is not listed counts as its first letter.
_DATE_CODES = {"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a"}
_DATE_CODES |= {"EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f"}
_DATE_CODES |= {"Z": "%z", "X": "%z", "z": "%Z"}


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
            columns[name] = narrowed(cells.to_numpy()) if cells.dtype.kind == "f" else cells
    if named := [repr(name) for name, cells in columns.items() if isinstance(cells, pd.Categorical)]:
        reading.note(f"The codes in {listed(named)} were read as their labels (--numbers keeps the codes).")
    if partly:
        reading.note(f"Only some codes have labels in {listed(partly)}, so all were kept. For gaps, give --missing.")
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
    frame.insert(0, "label", narrowed(y))
    hint = " Its queries, 'qid', are groups (--no-group)." if len(queries) else ""
    reading.note(f"The libsvm file's labels are the column 'label', and its features 'x{first}' and up.{hint}")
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
            reading.note(f"The rows' weights are the column {name!r}. To do without them, give --drop {name!r}.")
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
