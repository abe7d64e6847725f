"""Which format a file is in, and its reader. It is told by content, since names mislead and standard input has none."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._core.notes import Guess
from whyerr._core.wording import listed, quoted
from whyerr._tables import body, stored
from whyerr._tables.cells import CellGrid
from whyerr._tables.delimited import read_delimited
from whyerr._tables.reading import Reading, as_utf8, chunks, load
from whyerr._tables.records import read_json, read_workbook

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_PACKED: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_TABLE_NAME = re.compile(r"(?i)\.([ct]sv|xlsx?|parquet|arrow|feather|jsonl|arff|dta|z?sav|sas7bdat|xpt|libsvm)(\.gz)?$")
MOST_LAYERS = 2  # as in a gzipped file inside a zip archive

# These store their own types. Each has its name, the start of its files, its reader, and the options that apply to it.
_STORED: tuple[tuple[str, bytes, Any, tuple[str, ...]], ...] = (
    ("Parquet", rb"PAR1[^ -~]", stored.read_parquet, ()),
    ("Arrow", rb"ARROW1\0\0|\xff\xff\xff\xff", stored.read_arrow, ()),
    ("Stata", rb"<stata_dta>|[\x66-\x73][\0-\x02]\x01\0", stored.read_stata, ("numbers",)),
    ("SPSS", rb"\$FL[23]@", stored.read_spss, ("numbers", "encoding")),
    ("SAS", rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", stored.read_sas, ("encoding",)),
)
_NOT_UNPACKED = {
    "packed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "packed with LZ4": rb"\x04\x22\x4d\x18",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb"(?s).{257}ustar(\0|  \0)",
}
_NOT_READ = {
    "a PDF document": rb"%PDF-",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a",
    "HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(!DOCTYPE html|html|table)",
    "XML": rb"(\xef\xbb\xbf)?\s*<(\?xml|!DOCTYPE)",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb"(?s).{8}DUCK.\0",
    "an Access database": rb"\0\x01\0\0Standard (Jet|ACE)",
    "HDF5": rb"\x89HDF",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "NumPy's format": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "R's own format (RDS or RData)": rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]",
    "ORC": rb"ORC[\0-\x08\x0a\x0b\x0e-\x1f](?s:.{0,200})\0",
    "Avro": rb"Obj\x01",
    "Feather, version 1": rb"FEA1\0",
    "an SPSS portable file": rb"(?s).{0,200}SPSS PORT FILE",
    "a SAS catalogue, or a file from PROC CPORT": rb"\0{12}\xc2\xea\x81\x63|\*\*COMPRESSED\*\*",
}
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}]|\s*\[\s*(\[|\]\s*$)|\s*\[[-\d\s.,e]+\]\s*$')
_ARFF_START = re.compile(rb"(?i)(?:\s*+%.*+)*+\s*+@relation\s")
_LIBSVM_LINE = re.compile(rb"[-+]?\d[-+\d.,eE]*+(?:[ \t]++qid:\d+)?((?:[ \t]++\d+:[-+\d.eEnaif]++)*+)\s*")
_TYPING = ("decimal", "date_order", "numbers", "dates")
_LAYOUT = ("separator", "header_row", "ragged")


def read_content(path: StrPath, reading: Reading) -> CellGrid | pd.DataFrame:
    """Cells that have yet to be typed, or the frame of a format that stores its types."""
    try:
        if str(path) not in ("-", "") and (folder := Path(path).expanduser()).is_dir():
            _refuse_options(reading, "a folder")
            return stored.read_parquet_folder(folder, reading)
        content, file = load(path, reading)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}. Check the path.") from error
    try:
        size = len(content)
        for _ in range(MOST_LAYERS):
            if (stream := _packed_table(content, reading)) is not None:
                content, file = _unpacked(stream, size, reading), None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot unpack {str(path)!r}: {error}. Copy or export it again.") from error
    return _by_format(content, file, reading)


def _packed_table(content: bytes, reading: Reading) -> Any:
    """A stream of what is packed in the content, or None. A workbook is a zip archive too."""
    for start, opener in _PACKED.items():
        if re.match(start, content):
            return opener(io.BytesIO(content))
    if not content.startswith(_ZIP) or not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    archive = zipfile.ZipFile(io.BytesIO(content))
    if any(name in ("[Content_Types].xml", "mimetype") or name.startswith("xl/") for name in archive.namelist()):
        return None
    paths = {each.filename: PurePosixPath(each.filename) for each in archive.infolist() if not each.is_dir()}
    names = [name for name, path in paths.items() if not path.name.startswith(".")]
    tables = [name for name in names if _TABLE_NAME.search(name)] or names
    tables = [name for name in names if reading.sheet in (name, paths[name].name)] or tables
    if len(tables) != 1:
        held = listed([*map(quoted, tables)]) or "no file"
        raise InputError(f"The zip archive holds {held}. Name the one to read with --sheet, or unpack it.")
    if reading.sheet in (tables[0], paths[tables[0]].name):
        reading.sheet = None
    elif len(names) > 1:
        reading.note(Guess.ONLY_TABLE, tables[0])
    return archive.open(tables[0])


def _unpacked(stream: Any, size: int, reading: Reading) -> bytes:
    """It is measured first, so that a file which passes the limits is never held."""
    with stream:
        for _ in chunks(stream):
            reading.check_unpacked(stream.tell(), size)
        stream.seek(0)
        return stream.read()


def _by_format(content: bytes, file: Path | None, reading: Reading) -> CellGrid | pd.DataFrame:
    if content.startswith((_ZIP, _OLD_WORKBOOK)):
        reading.refuse_options("a workbook", "encoding", "separator", "ragged")
        return read_workbook(content, reading)
    for name, start, reader, options in _STORED:
        if re.match(start, content):
            _refuse_options(reading, name, *options)
            return reader(content, reading)
    for name, start in (_NOT_UNPACKED | _NOT_READ).items():
        if re.match(start, content):
            mend = "Unpack it" if name in _NOT_UNPACKED else "Export the table as CSV or Parquet"
            raise InputError(f"The file is {name}, which whyerr does not read. {mend}.")
    text = as_utf8(content, reading)
    if _JSON_START.match(text):
        reading.refuse_options("JSON", "sheet", *_LAYOUT)
        grid = read_json(text, reading)
        if not reading.keep_all:
            body.remove_repeated_headers(grid, reading)
        return grid
    if _ARFF_START.match(text):
        _refuse_options(reading, "ARFF", "encoding")
        return stored.read_arff(text, reading)
    if reading.separator is None and _is_libsvm(text):
        _refuse_options(reading, "libsvm", "encoding")
        return stored.read_libsvm(text, reading)
    reading.refuse_options("a text file", "sheet")
    return read_delimited(text, file if text == content.removeprefix(codecs.BOM_UTF8) else None, reading)


def _refuse_options(reading: Reading, name: str, *apart_from: str) -> None:
    options = ("sheet", "encoding", "skip_rows", *_LAYOUT, *_TYPING)
    reading.refuse_options(name, *(each for each in options if each not in apart_from))


def _is_libsvm(text: bytes) -> bool:
    """Whether the first lines are each a label and then pairs such as 3:0.5."""
    lines = (line.partition(b"#")[0].strip() for line in io.BytesIO(text).readlines(20_000))
    matches = [_LIBSVM_LINE.fullmatch(line) for line in lines if line]
    return all(matches) and any(match and match[1] for match in matches)
