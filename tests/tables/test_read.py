import csv
import datetime as dt
import gzip
import io
import json
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from whyerr import InputError, read_table

NAMES = ["town", "sold", "units", "price", "postcode"]
ROWS = [
    ["Köln", dt.date(2024, 1, 31), 1200, 12281.11, "01234"],
    ["São Paulo", dt.date(2024, 2, 1), 7, 0.5, "90210"],
    ["Köln", dt.date(2024, 12, 5), 45, -3.25, "00501"],
    ["Oslo", dt.date(2024, 3, 4), 3100, 1040.0, "90210"],
]
CLEAN = pd.DataFrame(ROWS, columns=NAMES).astype({"sold": "datetime64[us]"})


def as_csv(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def as_workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for i, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Tab{i + 1}")
        for row in rows:
            sheet.append(row)
    del book["Sheet"]
    book.save(out)
    return out.getvalue()


def rewritten(**changes):
    return [
        NAMES,
        *([changes.get(name, lambda x: x)(cell) for name, cell in zip(NAMES, row, strict=True)] for row in ROWS),
    ]


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def said(frame):
    return " ".join(frame.attrs["notes"])


TEXT = as_csv([NAMES, *ROWS])
FILES = {
    **{f"separator {each!r}": as_csv([NAMES, *ROWS], delimiter=each) for each in ",;\t|"},
    **{f"line end {each!r}": TEXT.replace("\n", each) for each in ("\r", "\r\n", "\r\r\n")},
    **{each: TEXT.encode(each) for each in ("utf-8-sig", "utf-16", "cp1252")},
    "sep line": "sep=:\n" + as_csv([NAMES, *ROWS], delimiter=":"),
    "quoted": as_csv([NAMES, *ROWS], quoting=csv.QUOTE_ALL).replace(",", ", "),
    "gzip": gzip.compress(TEXT.encode()),
    "R row names": as_csv([NAMES, *([i, *row] for i, row in enumerate(ROWS, 1))]),
    "joined files": as_csv([NAMES, *ROWS[:2], NAMES, *ROWS[2:]]),
    "json lines": "\n".join(json.dumps(dict(zip(NAMES, row, strict=True)), default=str) for row in ROWS),
    "parquet": CLEAN.to_parquet(),
    "notes sheet first": as_workbook([["Read me"]], [NAMES, *ROWS]),
}
FORMS = {
    "title": ([["Sales, 2024"], [], NAMES, *ROWS], "Row 3 was taken as the header"),
    "details": ([["Exported:", "2024-05-01"], ["Rows:", 4], [], NAMES, *ROWS], "Row 4 was taken"),
    "group names": ([["Where", "", "Amounts", "", ""], NAMES, *ROWS], "Row 2 was taken"),
    "units": ([NAMES, ["", "", "pcs", "(EUR)", ""], *ROWS], "Row 2 was left out"),
    "empty rows": ([NAMES, ROWS[0], [""] * 5, *ROWS[1:], [], [""] * 5], "row 3 with no cells"),
    "offset": ([[], *(["", *row, ""] for row in [NAMES, *ROWS])], "no name and no values"),
    "totals": ([NAMES, *ROWS, ["Total", "", 4352, 13318.36, ""]], "row 6 as totals"),
    "totals among dates": ([NAMES, *ROWS, ["", "TOTAL:", "", "", ""]], "row 6 as totals"),
    "bare totals": ([NAMES, *ROWS, ["", "", 4352, 13318.36, ""]], "row 6 as totals"),
    "subtotals": (
        [NAMES, *ROWS[:2], ["West total", "", 1207, "", ""], *ROWS[2:], ["Mean", "", 1088, "", ""]],
        "(4, 7)",
    ),
    "footnote": ([NAMES, *ROWS, [], ["Source: the ledger"]], "row 7 as a footnote"),
    "index": ([["", *NAMES], *([i, *row] for i, row in enumerate(ROWS))], "saved row index"),
    "spaces": (rewritten(town=" {}\u00a0".format, price=" {} ".format), ""),
    "combining accents": (rewritten(town=lambda town: town.replace("ö", "o\u0308")), ""),
    "thousands": (rewritten(units="{:,}".format, price="{:,}".format), "'1,200' was read as 1200"),
    "decimal commas": (rewritten(units=european, price=european), "'1.200' was read as 1200"),
    "spaced thousands": (rewritten(price=lambda x: european(x).replace(".", "\u202f") + " €"), "without '€'"),
    "accounting": (rewritten(price=lambda x: f"${x:,.2f}" if x > 0 else f"(${-x})"), "without '$'"),
    "per cent": (rewritten(price=lambda x: f"{x * 100:.0f}%"), "as fractions"),
    **{
        shape: (rewritten(sold=lambda day, shape=shape: day.strftime(shape)), "")
        for shape in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y", "%m/%d/%Y 12:00 AM")
    },
}


@pytest.mark.parametrize("name", FILES)
def test_each_way_of_saving_gives_the_clean_table(read, name):
    frame = read(FILES[name])
    pd.testing.assert_frame_equal(frame, CLEAN, check_exact=True)
    assert ("--encoding" in said(frame)) == (name == "cp1252")


@pytest.mark.parametrize("save", [as_csv, lambda rows: as_csv(rows, delimiter=";"), as_workbook])
@pytest.mark.parametrize("name", FORMS)
def test_each_way_of_typing_gives_the_clean_table(read, name, save):
    rows, note = FORMS[name]
    frame = read(save(rows))
    pd.testing.assert_frame_equal(frame, CLEAN, check_exact=True)
    assert note in said(frame)


def test_standard_input_may_be_gzipped(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES["gzip"])))
    pd.testing.assert_frame_equal(read_table("-"), CLEAN)


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("a,b\nx,01/02/2024\n", "row 2, column 'b'.*--date-order", {"date_order": "dmy"}, [dt.datetime(2024, 2, 1)]),
        ('a,b\nx,7\ny,"1,234"\n', "'1,234' in row 3, column 'b'.*--decimal", {"decimal": ","}, [7, 1.234]),
        ("a;b\nx;7\ny;1.234\n", "'1.234' in row 3, column 'b'.*--decimal", {"decimal": ","}, [7, 1234]),
        ("a;b\nx;1.5\ny;2.5\nz;1,5\n", "'1,5' in row 4, column 'b'", {"text": "B"}, ["1.5", "2.5", "1,5"]),
        ("a,b\nx,oops\ny,1\nz,2\n", "'oops' in row 2, column 'b'.*--missing", {"missing": "oops"}, [np.nan, 1, 2]),
        ("a,b\nx,1\ny,2\nz,<3\n", "'<3' in row 4.*--skip-rows", {"skip_rows": [4]}, [1, 2]),
        ("a,b\nx,$1\ny,€2\n", "different units", {"text": ["b"]}, ["$1", "€2"]),
        ("a,b\nx,2024-02-30\n", "row 2, column 'b' is not a real date", {"text": ["b"]}, ["2024-02-30"]),
        ("a,b\nx,13/1/2024\ny,1/13/2024\n", "day first, but", {"skip_rows": [3]}, [dt.datetime(2024, 1, 13)]),
        ("b,b\n1,2\n", "column 1 and column 2.*--number-repeats", {"number_repeats": True}, [1]),
        ("a,b\nx,1\ny\nz,3\n", "Row 3 has 1 cell.*--ragged pad", {"ragged": "pad"}, [1, np.nan, 3]),
        ("a,b\nx,1\ny,2,5\nz,3\nw,4\n", "Row 3 has 3 cells.*--ragged skip", {"ragged": "skip"}, [1, 3, 4]),
        ("7,1\n8,2\n9,4\n", "Row 1 looks like data.*--header-row 0", {"header_row": 0}, [1, 2, 4]),
        ("a,b\n1,Ѓ\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, ["Ѓ"]),
        ('{"b": 1}\n{"b":\n', "Row 2 is not JSON", {"skip_rows": [2]}, [1]),
    ],
)
def test_an_ambiguous_file_stops_and_an_option_settles_it(read, content, message, options, expected):
    with pytest.raises(InputError, match=message):
        read(content)
    expected = pd.Series(expected, dtype="datetime64[us]" if isinstance(expected[0], dt.datetime) else None)
    pd.testing.assert_series_equal(
        read(content, **options).iloc[:, -1 - ("number_repeats" in options)], expected, check_names=False
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows of data"),
        ('a,b\nx,"1\ny,2\n', "Row 2, column 2 opens a quote"),
        ('a,b,c\n1,",2\n3,x,4\n5,",6\n', "Row 2, column 2 opens a quote"),
        (FILES["gzip"][:-9], "Cannot unpack"),
        (FILES["parquet"][:-9], "Parquet file cannot be read"),
        (FILES["notes sheet first"][:-99], "not a workbook"),
        (as_workbook([["day"], [dt.date(2024, 2, 1)], ["13/01/2024"]]), "swapped"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_missing_values_among_numbers_are_labels_among_words(read):
    frame = read("region,x,flag\nNA,NA,TRUE\nNone,None,\nEU,#DIV/0!,false\n#N/A,2.5,True\n")
    assert frame["region"].fillna("gap").tolist() == ["NA", "None", "EU", "gap"]
    np.testing.assert_array_equal(frame["x"], [np.nan, np.nan, np.nan, 2.5])
    assert frame["flag"].tolist() == [True, pd.NA, False, True]
    assert "--missing 'NA'" in said(frame)


@pytest.mark.parametrize(
    "content",
    [
        "firm,staff\nShell,10\nBP,20\nTotal,55\n",
        "rating,staff\nGood,10\nPoor,20\nAverage,55\n",
        "land,2019,2020\nA,1,2\nB,4,7\nC,2,2\n",
        "a,b\nx,\ny,u\nz,v\n",
        "tags,n\na|b,1\nc|d,2\ne|f,4\n",
        "season,version\n2010-11,1.2.10\n2011-12,1.3.11\n2009-10,2.0.12\n",
        "id,x\n9007199254740993,1\n9007199254740995,3\n5,2\n",
    ],
)
def test_data_that_resembles_clutter_is_kept(read, content):
    pd.testing.assert_frame_equal(read(content), pd.read_csv(io.StringIO(content)))


def test_missing_text_stays_missing(read):
    assert read("a,b\nx,1\n,2\nNULL,3\n")["a"].isna().tolist() == [False, True, True]


def test_parquet_text_obeys_the_options_and_keeps_its_missing_values(read):
    content = pd.DataFrame({"town": ["Oslo", "OSLO", "Oslo", "?", None], "code": [1.5, 2.5, None, 1.5, 2.5]})
    frame = read(content.to_parquet(), text=["code"], missing=["?"], merge_labels=True).fillna("absent")
    assert frame["town"].tolist() == ["Oslo", "Oslo", "Oslo", "absent", "absent"]
    assert frame["code"].tolist() == ["1.5", "2.5", "absent", "1.5", "2.5"]


def test_one_column_of_decimal_commas(read):
    assert read("price\n1,5\n2,25\n")["price"].tolist() == [1.5, 2.25]


def test_a_few_counts_among_bands_are_labels_but_a_band_among_many_numbers_is_a_slip(read):
    cells = ["1"] * 18 + ["0", "2-10", "over 10"]
    assert read("birds,x\n" + "".join(f"{cell},1\n" for cell in cells))["birds"].tolist() == cells
    with pytest.raises(InputError, match="'2-10' in row 22"):
        read("birds,x\n" + "".join(f"{cell},1\n" for cell in [*range(20), "2-10"]))


def test_free_text_gets_no_note_on_its_spellings(read):
    remarks = ["No damage", "NO DAMAGE.", *(f"Seen at gate {i}" for i in range(300))]
    assert read("remark,x\n" + "".join(f"{each},1\n" for each in remarks)).attrs["notes"] == []


def test_labels_that_differ_by_case_get_a_note_and_can_be_merged(read):
    content = "town\nOslo\nOSLO\nOslo \n"
    assert "'OSLO' and 'Oslo'" in said(read(content))
    assert read(content)["town"].tolist() == ["Oslo", "OSLO", "Oslo"]
    assert read(content, merge_labels=True)["town"].tolist() == ["Oslo"] * 3


def test_each_guess_has_an_override(read):
    assert read(as_csv(FORMS["totals"][0]), keep_all=True)["town"].iloc[-1] == "Total"
    assert read(TEXT, numbers=["POSTCODE"], drop=["Town"]).iloc[0, -1] == 1234
    assert read("x\n-999\n-999.0\n3\n", missing=["-999"])["x"].isna().tolist() == [True, True, False]
    assert "--dates 'date'" in said(read("date\n45322\n"))
    for cell in ("45322", "20240131"):
        assert read(f"date\n{cell}\n", dates=["date"])["date"][0] == dt.datetime(2024, 1, 31)
    book = as_workbook([["a"], [1]], [NAMES, *ROWS])
    assert read(book, sheet="tab1").shape == read(book, sheet=1).shape == (1, 1)
    with pytest.raises(InputError, match="Did you mean 'Tab2'"):
        read(book, sheet="Tabb2")
    with pytest.raises(InputError, match="--sheet does not apply"):
        read(TEXT, sheet="Tab1")


def test_a_number_in_a_workbook_is_never_ambiguous(read):
    assert read(as_workbook([["x"], [1.234], ["2,5"], [12]]))["x"].tolist() == [1.234, 2.5, 12]


def test_a_workbooks_errors_and_padded_codes_read_as_its_csv_export_does(read):
    book, out = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("Q&A")
    for row in (["zip", "long", "x"], [1234, 12345678, 1.5], [90210, 902100001, "#DIV/0!"], [501, 5010001, 7]):
        sheet.append(row)
        sheet.cell(sheet.max_row, 1).number_format = "00000"
        sheet.cell(sheet.max_row, 2).number_format = r"00000\-0000"
    book.save(out)
    frame = read(out.getvalue())
    export = read("zip,long,x\n01234,01234-5678,1.5\n90210,90210-0001,#DIV/0!\n00501,00501-0001,7\n")
    pd.testing.assert_frame_equal(frame, export)
    assert frame["zip"].tolist() == ["01234", "90210", "00501"]
    assert "#DIV/0!" in said(frame)
    assert read(out.getvalue(), numbers="zip")["zip"].tolist() == [1234, 90210, 501]


@pytest.mark.parametrize(
    "column", [np.arange(300_000.0), ["x" * 1000] * 3000, np.zeros(300_000)], ids=["distinct", "repeated", "constant"]
)
def test_parquet_is_limited_by_its_size_in_memory(read, column):
    content = pd.DataFrame({"a": column}).to_parquet(compression="gzip")
    with pytest.raises(InputError, match=r"unpacked bytes.*--limit-factor"):
        read(content, limit_factor=1e-3)
    assert len(read(content)) == len(column)


def test_limits_refuse_and_can_be_raised(read):
    far = openpyxl.Workbook()
    far.active["A1"], far.active["XFD1048576"] = "a", 1
    far.save(out := io.BytesIO())
    long_cell = "a,b\n1," + "x" * 1_100_000 + "\n"
    for content, what, factor in [
        (TEXT, "bytes in a file", 1e-8),
        (gzip.compress(b"1,2\n" * 1_000_000), "unpacked bytes", 1e-3),
        (",".join(map(str, range(30_000))), "columns", 1),
        (long_cell, "characters in a cell", 1),
        ("x" * 3_000_000, "characters in a line", 0.1),
        ("".join(f'{{"k{i}": 1}}\n' for i in range(8000)), "absent keys", 1),
        (out.getvalue(), "cells in a sheet", 1),
        (pd.DataFrame({"a": ["x" * 1_100_000]}).to_parquet(), "characters in a cell", 1),
    ]:
        with pytest.raises(InputError, match=f"{what}.*--limit-factor"):
            read(content, limit_factor=factor)
    assert len(read(long_cell, limit_factor=2)["b"][0]) == 1_100_000
