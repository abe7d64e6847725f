"""Kinds of file met in public collections and exports."""

import datetime as dt
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from whyerr import InputError, read_table
from whyerr._core.notes import Guess
from whyerr._tables.read import read as read_with_notes
from whyerr._tables.reading import Reading


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "table", **options)

    return read


@pytest.fixture
def guesses(tmp_path):
    """The kinds of note on the file that was last read."""

    def guesses():
        read_with_notes(tmp_path / "table", reading := Reading())
        return [note.kind for note in reading.notes]

    return guesses


def advised(read, content, *flags):
    """The table, after giving each of these options as the refusals spell it."""
    options = {}
    for flag in flags:
        with pytest.raises(InputError) as refusal:
            read(content, **options)
        numbers = list(map(int, re.search(rf"{flag} (\d+(?:,\d+)*)", str(refusal.value))[1].split(",")))
        options |= {"skip_rows": numbers} if flag == "--skip-rows" else {"header_row": numbers[0]}
    return read(content, **options)


BOATS = pd.DataFrame(
    {"length": np.arange(12) * 1.25 + 4, "crew": np.arange(12) * 37 % 11, "rig": ["sloop", "gaff cutter", "yawl"] * 4}
)
LINES = BOATS.to_csv(index=False).splitlines()
WORDS = [f"{'abc'[i % 3]}x,{('low', 'high')[i % 2]},{'pqrst'[i % 5]}y" for i in range(40)]


@pytest.mark.parametrize("shape", ['{:>8} {:>5}   "{}"', '{} {} "{}"', '{:<8}{:<6}\t"{}"  \r', "{:<9}{:<7}{}"])
def test_columns_lined_up_with_spaces(read, guesses, shape):
    lines = [shape.format(*row) for row in [BOATS.columns, *BOATS.values]]
    frame = read(lines)
    pd.testing.assert_frame_equal(frame, BOATS)
    assert Guess.SPACES in guesses()
    assert advised(read, lines[1:], "--header-row").values.tolist() == BOATS.values.tolist()


def test_words_alone_can_be_lined_up(read):
    lines = ["{:<7}{:<8}{}".format(*line.split(",")) for line in ["kind,tide,dock", *WORDS]]
    assert read(lines).values.tolist() == [line.split(",") for line in WORDS]


@pytest.mark.parametrize(
    "lines",
    [
        ["full name", "Ada Vance", "Bo Lund", "Cy Marsh"],
        ["address", "12 Quay Road", "7 Mill Lane", "90 Kiln Row"],
        ["a:b", "1:x", "2:y"],
    ],
)
def test_one_column_of_text_is_kept_whole_and_never_silently(read, guesses, lines):
    frame = read(lines)
    assert frame[lines[0]].tolist() == lines[1:]
    assert Guess.ONE_COLUMN in guesses()
    assert "--separator" in frame.attrs["notes"][-1]


@pytest.mark.parametrize("separator", [" ", "¦"])
def test_a_separator_can_be_named(read, separator):
    frame = read(BOATS.to_csv(index=False, sep=separator), separator=separator)
    pd.testing.assert_frame_equal(frame, BOATS)


@pytest.mark.parametrize("lines", [WORDS, [f"id{i},{line}" for i, line in enumerate(WORDS)], ["on,up", "off,down"] * 9])
def test_a_table_of_words_with_no_header_loses_no_row(read, lines):
    assert advised(read, lines, "--header-row").values.tolist() == [line.split(",") for line in lines]
    assert len(read(lines, header_row=1)) < len(lines)


@pytest.mark.parametrize(
    "lines",
    [
        ["tea,jam", "tea,", ",jam", "tea,jam", "tea,"],
        ["0,1", "0,0", "1,1", "1,0"],
        ["text,spam", "hi,ham", "win,spam", "buy,spam"],
    ],
)
def test_a_header_may_recur_in_its_columns(read, lines):
    assert list(read(lines)) == lines[0].split(",")


@pytest.mark.parametrize(
    ("head", "body"),
    [
        (["Q1,Q2,Q3", "Which boat do you sail?,At what tide?,From which dock?"], WORDS),
        (["Q1,Q2,Q3", "Response,Response,Response"], WORDS),
        (["Q1,Q2,Q3", "Length of hull,Size of crew,Rig", "{id:1},{id:2},{id:3}"], LINES[1:]),
    ],
)
def test_a_second_header_is_refused_by_its_number(read, head, body):
    frame = advised(read, head + body, "--skip-rows")
    pd.testing.assert_frame_equal(frame, read(head[:1] + body))


def test_a_first_row_with_rare_labels_is_data(read):
    assert len(read(["kind,tide,dock", "zz,mid,ww", *WORDS])) == 41


def test_arff(read):
    lines = [
        *["% Boats, as measured"] * 80,
        "@RELATION boats",
        "@attribute 'hull length' real",
        "@ATTRIBUTE\tcrew\tinteger",
        "@attribute class {0, 1}",
        "@attribute name string",
        '@attribute built date "dd/MM/yyyy"',
        "@data",
        "4.5,2,1,'Möwe, II',01/02/2020",
        "% sold",
        "?,3.5,?,?,?",
        "{0 -9, 3 Tern, 4 03/02/2020}",
    ]
    expected = {
        "hull length": [4.5, np.nan, np.nan],
        "crew": [2, 3.5, 0],
        "class": pd.Categorical(["1", None, "0"]),
        "name": ["Möwe, II", None, "Tern"],
        "built": pd.to_datetime(["2020-02-01", None, "2020-02-03"]).as_unit("us"),
    }
    pd.testing.assert_frame_equal(read(lines, missing=["-9"]), pd.DataFrame(expected))
    with pytest.raises(InputError, match=r"ARFF.*line 92"):
        read([*lines, "1,2,7,x,?"])


@pytest.mark.parametrize("times", [["18.00.00", "19.00.00", "00.00.00"], ["10.11.12", "18.45.30", "07.05.00"]])
def test_times_with_full_stops_are_no_dates(read, times):
    assert read(["at;x", *(f"{each};1" for each in times)])["at"].tolist() == times


@pytest.mark.parametrize("last", ["", ",", "remark"])
@pytest.mark.parametrize("copies", [1, 2000])
def test_later_rows_may_leave_off_an_empty_last_column(read, last, copies):
    marks = "," * (1 + last.count(","))
    frame = read([f"{LINES[0]},{last}", *(line + marks for line in LINES[1:4]), *LINES[4:], *LINES[1:] * (copies - 1)])
    pd.testing.assert_frame_equal(frame.dropna(axis=1, how="all"), pd.concat([BOATS] * copies, ignore_index=True))


def test_short_rows_are_still_refused_where_the_last_column_holds_something(read):
    with pytest.raises(InputError, match="Row 3 has 3 cells"):
        read([LINES[0] + ",remark", LINES[1] + ",sold", *LINES[2:]])


@pytest.mark.parametrize(
    ("above", "below"),
    [
        (["Harbour survey,spring,all berths,draft,do not quote"], ["Note: lengths in metres,rounded"]),
        (["Harbour survey,spring,draft", "By the warden,,"], [",,", "Crew as declared,not checked,"]),
        (["Harbour survey,spring", ""], ["", "Ask at the office,or write,or call,any day", "Printed on Friday,p. 1"]),
    ],
)
def test_remarks_over_several_cells_are_left_out(read, guesses, above, below):
    frame = read(above + LINES + below)
    pd.testing.assert_frame_equal(frame, BOATS)
    assert Guess.FOOTNOTES in guesses()


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        (["Harbour,spring,draft", *LINES, "Checked,twice,", "Signed,warden,"], ["--header-row", "--skip-rows"]),
        ([*LINES, "Checked,twice", "Signed,by,the,warden"], ["--skip-rows"]),
    ],
)
def test_the_advice_on_unclear_remarks_works(read, lines, flags):
    pd.testing.assert_frame_equal(advised(read, lines, *flags), BOATS)


def test_the_advice_on_a_wide_remark_over_words_works(read):
    lines = ["Harbour survey,spring,all berths,draft,do not quote", "kind,tide,dock", *WORDS]
    pd.testing.assert_frame_equal(advised(read, lines, "--header-row"), read(lines[1:]))


def test_a_byte_that_windows_1252_lacks(read):
    content = "town,n\nKöln,1\nЃ,2\n"
    frame = read(b"town,n\nK\xf6ln,1\nx\x81,2\n")
    assert frame["town"][0] == "Köln"
    assert frame.attrs["notes"] == [str(Guess.ENCODING("Latin-1"))]
    assert read(content.replace("ö", "o").encode("cp1251"), encoding="cp1251")["town"][1] == "Ѓ"
    with pytest.raises(InputError, match="cannot be read as utf-8"):
        read(b"town\nK\xf6ln\n", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("cell", ["€", "‰†‡…™", "ÿþ×", "coding: latin-1 é"])
def test_text_that_is_not_like_prose_is_decoded_right(read, encoding, cell):
    assert read(f"{cell},n\n{cell}x,1\n".encode(encoding)).iloc[0][cell] == cell + "x"


@pytest.mark.parametrize("cell", ['"a 3" long one"', '"Tern" of Leith', '3" nail', 'the "Tern"'])
@pytest.mark.parametrize("n_rows", [2, 30_000])
def test_stray_quotes_are_kept_as_typed(read, guesses, cell, n_rows):
    frame = read(["n,part,x", *['1,"a, ""b""",2'] * n_rows, f"3,{cell},4"])
    assert frame["part"].tolist() == ['a, "b"'] * n_rows + [cell]
    assert (Guess.STRAY_QUOTES in guesses()) == cell.startswith('"')


def test_missing_applies_to_every_kind_of_parquet_column(read):
    columns = {
        "whole": [1, -999],
        "single": np.array([1, -99.9], np.float32),
        "nullable": pd.array([1, -999], "Int64"),
        "label": pd.Categorical(["a", "-999"]),
        "code": pd.Categorical([1, -999]),
        "day": pd.to_datetime(["2024-01-31", "1900-01-01"]),
    }
    frame = read(pd.DataFrame(columns).to_parquet(), missing=["-999", "-99.9", "1900-01-01"])
    assert frame.isna().values.tolist() == [[False] * 6, [True] * 6]
    assert frame["label"].cat.categories.tolist() == ["a"]


def test_a_workbooks_durations_keep_their_fractions(read):
    book, seconds = openpyxl.Workbook(), [12.3, 12.4, 12.5, 1.234, 90_000]
    for cell in ["lap", *(dt.timedelta(seconds=each) for each in seconds)]:
        book.active.append([cell])
    book.save(out := io.BytesIO())
    assert read(out.getvalue())["lap"].tolist() == read(out.getvalue(), decimal=",")["lap"].tolist() == seconds
