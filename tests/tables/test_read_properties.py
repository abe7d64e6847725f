import csv
import datetime as dt
import gzip
import io
from unittest import mock

import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from whyerr import InputError, read_table
from whyerr._tables import delimited
from whyerr._tables.reading import Reading

WORDS = ["Köln", "São Paulo", 'a "b"', "x, y", "p;q", "u|v", "two\nlines", "O'Neil", "NA", "None"]
CELLS = {
    "count": st.integers(-(10**7), 10**7),
    "amount": st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
    "label": st.sampled_from(WORDS),
    "when": st.dates(dt.date(1950, 1, 1), dt.date(2050, 1, 1)).map(pd.Timestamp),
    "code": st.integers(0, 99999).map("{:05}".format),
}
# The first row shows each column's convention; without that a file is rightly refused.
FIRST = {"count": 1234567, "amount": 0.25, "label": "Oslo", "when": pd.Timestamp("2024-01-31"), "code": "01234"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, **options):
        path.write_bytes(content)
        return read_table(path, **options)

    return read


@st.composite
def saved_tables(draw):
    names = draw(st.lists(st.sampled_from(list(CELLS)), min_size=2, unique=True))
    rows = [FIRST, *draw(st.lists(st.fixed_dictionaries({name: CELLS[name] for name in names}), max_size=8))]
    marks = str.maketrans(*draw(st.sampled_from([(",.", ",."), (",.", ".,"), (",.", " ,"), (",.", "'.")])))
    grouping = draw(st.sampled_from(["", ","]))
    date_shape = draw(st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]))

    def written(cell):
        if isinstance(cell, pd.Timestamp):
            return cell.strftime(date_shape)
        return cell if isinstance(cell, str) else format(cell, grouping).translate(marks)

    writer = csv.writer(
        out := io.StringIO(),
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    )
    writer.writerows(draw(st.sampled_from([[], [["Report"], []]])))
    writer.writerows([names, *([written(row[name]) for name in names] for row in rows)])
    content = out.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    frame = pd.DataFrame(rows).astype({"when": "datetime64[us]"})[names]
    return frame, gzip.compress(content, mtime=0) if draw(st.booleans()) else content


@settings(max_examples=150)
@given(saved_tables())
def test_any_table_in_any_dialect_reads_back_equal(read, saved):
    frame, content = saved
    pd.testing.assert_frame_equal(read(content), frame, check_exact=True)


def samples():
    frame = pd.DataFrame({"a": [1.5, 2, 3], "b": ["x", "é", 'q"'], "c": pd.date_range("2024-01-01", periods=3)})
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([1, "x"])
    book.save(workbook := io.BytesIO())
    text, lines = frame.to_csv(), frame.to_json(orient="records", lines=True, date_format="iso")
    packed = gzip.compress(text.encode(), mtime=0)
    return [text.encode(), text.encode("utf-16"), packed, lines.encode(), frame.to_parquet(), workbook.getvalue()]


SAMPLES = samples()
DAMAGE = st.one_of(st.binary(max_size=4), st.sampled_from([b'"', b",", b"\n", b"\r", b";", b"\0", b"Total", b"-"]))


@settings(max_examples=300)
@given(st.integers(0, len(SAMPLES) - 1), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), DAMAGE), max_size=5))
def test_damaged_bytes_give_a_table_or_an_input_error(read, which, edits):
    content = SAMPLES[which]
    for place, length, replacement in edits:
        at = int(place * len(content))
        content = content[:at] + replacement + content[at + length :]
    try:
        assert not read(content).empty
    except InputError as error:
        assert len(str(error)) > 20


@given(st.lists(st.lists(st.text('a0 ,"\né', max_size=30), min_size=1, max_size=4), min_size=1, max_size=6))
def test_rows_and_their_widths_are_those_that_the_csv_module_wrote(rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    with mock.patch.object(delimited, "CHUNK", 16):
        scanned = delimited.CsvRows(out.getvalue().encode(), ",", None, Reading())
    assert scanned.widths.tolist() == list(map(len, rows))
    assert [[cell.strip() for cell in scanned.cells(i)] for i in range(len(rows))] == [
        [cell.strip() for cell in row] for row in rows
    ]


AWKWARD = [
    "",
    "7",
    "007",
    "1.234",
    "2.5",
    " 3",
    "NA",
    "n/a",
    "x",
    '"a\nb"',
    '"1,5"',
    '5"',
    ' "q"',
    " NA",
    "  ",
    '"',
    "1e400",
    "True",
    "9" * 19,
    "\n",
]


@settings(max_examples=300)
@given(
    st.sampled_from(",;"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "Title\n\n"]),
    st.lists(st.lists(st.sampled_from(AWKWARD), min_size=3, max_size=3), max_size=2),
    st.booleans(),
)
@example(",", "\n", "", [["007", "", ""], [" 3", "", ""]], False)
def test_columns_typed_by_the_parser_equal_those_typed_by_the_rules(read, separator, ending, above, late, short):
    rows = [["n", "x", "word"], *([str(i), f"{i}.5", "w"] for i in range(12)), *late, *[["1", "2"]] * short]
    content = (above + ending.join(map(separator.join, rows))).encode()

    def outcome(typed_from):
        with (
            mock.patch.object(delimited, "TYPED_FROM_BYTES", typed_from),
            mock.patch.object(delimited, "CHUNK", 40),
            mock.patch("whyerr._tables.layout.HEAD_ROWS", 8),
            mock.patch.object(delimited, "HEAD_ROWS", 8),
        ):
            try:
                frame = read(content)
            except InputError:
                return "refused"
        # Which cell a note quotes as its example may differ.
        return frame.to_csv(), frame.dtypes.tolist(), len(frame.attrs["notes"])

    assert outcome(1) == outcome(10**6)


@pytest.mark.parametrize(
    "last", ["k,2024-01-01 00:00:00,1", " k ,2024-01-01,1", "k\u00a0,,1", "N/A,,1", "Total,,21000"]
)
@pytest.mark.parametrize("storage", ["pyarrow", "python"])
def test_columns_of_distinct_cells_are_read_as_the_rules_read_them(read, last, storage):
    rows = [f"k{i},2024-01-01 {i // 3600:02}:{i // 60 % 60:02}:{i % 60:02},1" for i in range(21_000)]
    content = "\n".join(["key,at,n", *rows, last]).encode()
    with pd.option_context("mode.string_storage", storage):
        fast = read(content)
        with mock.patch.object(delimited, "TYPED_FROM_BYTES", 10**7):
            pd.testing.assert_frame_equal(fast, read(content))


@pytest.mark.parametrize("header", ['"a","b"', '"a\nin m",b', "\ufeffTitle\r\n\r\na,b", 'a 5",b'])
def test_the_parser_starts_at_the_first_row_of_data(read, header):
    with mock.patch.object(delimited, "TYPED_FROM_BYTES", 1):
        frame = read(f"{header}\n1,2.5\n4,3.5\n2,7.5\n".encode())
    assert frame.to_numpy().tolist() == [[1, 2.5], [4, 3.5], [2, 7.5]]


def test_a_large_file_leaves_only_its_codes_and_words_to_the_rules(read):
    content = "n,x,code,word\r\n" + '12,0.5,90210,"a, b"\r\n' * 12_000 + "\r\n3,NA,01234,c\r\n"
    with mock.patch.object(delimited.TextColumn, "of", wraps=delimited.TextColumn.of) as as_text:
        frame = read(content.encode())
    assert as_text.call_count == 2
    assert frame.dtypes.tolist() == pd.DataFrame([[1, 0.5, "a", "b"]]).dtypes.tolist()
    assert (len(frame), frame["code"].iloc[-1]) == (12_001, "01234")


def test_a_large_file_keeps_its_ids_and_its_missing_text(read):
    rows = [f"k{i},{('a', '', 'b')[i % 3]},{i % 7}" for i in range(30_000)]
    frame = read("\n".join(["id,label,n", *rows]).encode())
    assert frame["id"].tolist() == [f"k{i}" for i in range(30_000)]
    assert frame["label"].isna().tolist() == [False, True, False] * 10_000


def test_a_large_file_keeps_every_digit(read):
    cells = ["0.00000000000000001234", *(repr(i / 7) for i in range(20_000))]
    frame = read("\n".join(["x,n", *(f"{cell},1" for cell in cells)]).encode())
    assert frame["x"].tolist() == list(map(float, cells))


def test_a_file_parsed_on_several_cores_reads_like_its_gzipped_copy(tmp_path):
    rows = [f'{i / 7:.9f},{i % 50},"Köln, no. {i}"' for i in range(170_000)]
    rows[-5] = '1.5,,"Ely"'
    content = "\r\n".join(["\ufeffx,units,town", *rows, ""]).encode()
    assert len(content) > 5 * 2**20  # pandas parses smaller files on one core.
    (tmp_path / "plain.csv").write_bytes(content)
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(content, 1))
    plain = read_table(tmp_path / "plain.csv")
    pd.testing.assert_frame_equal(plain, read_table(tmp_path / "packed.csv.gz"))
    assert len(plain) == len(rows)
    assert plain["town"].iloc[-5] == "Ely"
    assert plain["units"].isna().sum() == 1
