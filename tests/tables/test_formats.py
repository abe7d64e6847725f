"""Formats that other programs write, each written here by its own library."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import shlex
import sqlite3
import sys
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import whyerr
from whyerr import InputError, read_table
from whyerr._cli.main import main
from whyerr._core.notes import Guess
from whyerr._data.encoding import encode_table
from whyerr._tables.read import read_pair
from whyerr._tables.reading import Reading

BOATS = pd.DataFrame(
    {
        "length": [0.0, 5.25, np.nan, 7.5, 9.0, 4.0],
        "crew": [1, 4, 2, 0, 3, 9],
        "port": ["Köln", "Ayr", None, "Ayr", "Oslo", "Oslo"],
        "built": pd.to_datetime(["2020-01-31", "2021-02-13", "2019-12-25", "2018-06-14", "2020-03-17", "2022-08-19"]),
    }
)
CSV = BOATS.to_csv(index=False).encode()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table"


@pytest.fixture
def read(path):
    def read(content, **options):
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def arrow_stream(stream):
    table = pa.Table.from_pandas(BOATS)
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)


def assert_boats(frame):
    assert [dtype.kind for dtype in frame.dtypes] == ["f", "i", "O", "M"]
    assert frame.to_csv(index=False).encode() == CSV


def as_advised(read, content):
    """The table, after giving once the --missing options that its refusal spells out."""
    with pytest.raises(InputError) as refusal:
        read(content)
    words = shlex.split(re.search(r"give (--missing .*) to read such", str(refusal.value))[1])
    return read(content, missing=words[1::2]), str(refusal.value)


RECORDS = json.loads(BOATS.astype({"built": str}).to_json(orient="records"))
FORMS = {
    "Stata 114": lambda: written(lambda to: BOATS.to_stata(to, write_index=False, version=114)),
    "Stata 118": lambda: written(lambda to: BOATS.to_stata(to, write_index=False, version=118)),
    "Feather": lambda: written(BOATS.to_feather),
    "Arrow stream": lambda: written(arrow_stream),
    "zip": lambda: zipped({"data/boats.csv": CSV, "__MACOSX/data/._boats.csv": b"\0", "README.txt": b"Boats."}),
    "zipped Parquet": lambda: zipped({"boats": written(BOATS.to_parquet)}),
    "gzip in zip": lambda: zipped({"boats.csv.gz": gzip.compress(CSV)}),
    "bzip2": lambda: bz2.compress(CSV),
    "xz": lambda: lzma.compress(CSV),
    "JSON array": lambda: json.dumps(RECORDS),
    "indented JSON array": lambda: json.dumps(RECORDS, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_the_same_table(read, form):
    assert_boats(read(FORMS[form]()))


@pytest.mark.parametrize(
    ("writer", "options"),
    [("sav", {}), ("sav", {"compress": True}), ("xport", {"file_format_version": 5}), ("xport", {})],
)
def test_spss_and_sas(need, path, writer, options):
    getattr(need("pyreadstat"), f"write_{writer}")(BOATS, str(path), **options)
    assert_boats(read_table(path))


@pytest.mark.parametrize("package", ["Stata", "SPSS"])
def test_labelled_codes(need, path, package):
    survey = pd.DataFrame({"vote": [1, 2, 3, 9, 1], "age": [30, 41, 99, 25, 60]})
    labels = {"vote": {1: "yes", 2: "no", 3: "no", 9: "refused"}, "age": {99: "refused"}}
    if package == "Stata":
        survey.to_stata(path, write_index=False, value_labels=labels)
    else:
        need("pyreadstat").write_sav(survey, str(path), variable_value_labels=labels)
    frame = read_table(path)
    assert frame.to_dict("list") == {"vote": ["yes", "no", "no", "refused", "yes"], "age": survey["age"].tolist()}
    assert "'age' (99)" in frame.attrs["notes"][-1]
    assert read_table(path, numbers="vote")["vote"].tolist() == survey["vote"].tolist()
    assert np.argwhere(read_table(path, missing="refused").isna()).tolist() == [[2, 1], [3, 0]]


def test_a_missing_extra_names_the_format_and_the_package(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    for name, start in (("SPSS", b"$FL2@(#) SPSS DATA FILE"), ("SAS", bytes(12) + b"\xc2\xea\x81\x60")):
        with pytest.raises(InputError, match=f"Reading {name} needs pyreadstat.*pip install"):
            read(start + bytes(200))


def test_libsvm(read, tmp_path):
    X, y = np.array([[0, 1.5, 0], [2, 0, 0], [0, 0, 0], [1e-7, 0, -3]]), [1, -1, 1, -1]
    frame = read(written(lambda to: dump_svmlight_file(X, y, to, zero_based=False, query_id=[7, 7, 8, 8], comment="a")))
    assert list(frame) == ["label", "qid", "x1", "x2", "x3"]
    assert np.array_equal(frame, np.c_[y, [7, 7, 8, 8], X])
    for name, rows in (("old", slice(3)), ("new", slice(4))):
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / name))
    old, new = read_pair(tmp_path / "old", tmp_path / "new", Reading())
    assert list(old.frame) == list(new.frame) == ["label", "x0", "x1", "x2"]
    assert np.array_equal(old.frame, new.frame[:3])
    assert read(["day at", "1 10:30", "2 11:45", "3 12:15"]).shape == (3, 2)


def test_a_folder_of_parquet_files(path):
    BOATS.assign(year=[2020] * 3 + [2021] * 3).to_parquet(path, partition_cols=["year"])
    (path / "_SUCCESS").touch()
    frame = read_table(path)
    assert_boats(frame.drop(columns="year"))
    assert frame["year"].tolist() == [2020] * 3 + [2021] * 3
    (path / "year=2022").mkdir()
    BOATS[:1].assign(crew=2.5, sails=3).to_parquet(path / "year=2022" / "late.parquet")
    frame = read_table(path)
    assert (frame["crew"].iloc[-1], frame["sails"].count()) == (2.5, 1)
    with pytest.raises(InputError, match="--limit-factor"):
        read_table(path, limit_factor=1e-6)
    (path / "year=2022" / "late.parquet").write_bytes(b"")
    with pytest.raises(InputError, match="Parquet file cannot be read"):
        read_table(path)
    (path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        read_table(path)
    with pytest.raises(InputError, match="no Parquet files"):
        read_table(path / "_delta_log")


def test_one_of_several_tables_in_an_archive_is_chosen_by_name(read):
    content = zipped({"data/train.csv": CSV, "data/test.csv": b"a,b\n1,2\n"})
    with pytest.raises(InputError, match=r"'data/train.csv', 'data/test.csv'.*--sheet"):
        read(content)
    assert_boats(read(content, sheet="train.csv"))
    with pytest.raises(InputError, match="unpacked bytes"):
        read(zipped({"big.csv": b"1,2\n" * 100_000}), limit_factor=1e-4)


def tarred(stream):
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        member = tarfile.TarInfo("boats.csv")
        member.size = len(CSV)
        archive.addfile(member, io.BytesIO(CSV))


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table boats (crew)")
    content = connection.serialize()
    connection.close()
    return content


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("pickle", lambda: pickle.dumps(BOATS)),
        ("NumPy", lambda: written(lambda to: np.savez(to, np.eye(3)))),
        ("MATLAB", lambda: written(lambda to: savemat(to, {"x": np.eye(3)}))),
        ("ORC", lambda: written(BOATS[["crew"]].to_orc)),
        ("SQLite", database),
        ("tar archive", lambda: written(tarred)),
        ("HTML", BOATS.to_html),
        ("Zstandard", lambda: pa.compress(CSV, "zstd", asbytes=True)),
        ("JSON, but not an object for each row", BOATS[["crew"]].to_json),
        ("JSON, but not an object for each row", lambda: BOATS[["crew"]].to_json(orient="split", indent=2)),
        ("JSON, but not an object for each row", lambda: BOATS[["crew"]].to_json(orient="values")),
        ("JSON file cannot be read", lambda: json.dumps(RECORDS)[:-9]),
        ("Stata file cannot be read", lambda: FORMS["Stata 118"]()[:300]),
        ("Arrow file cannot be read", lambda: FORMS["Feather"]()[:300]),
        ("libsvm file cannot be read", lambda: "1,2 1:1 2:3\n3 2:1\n"),
        ("not plain text", lambda: np.random.default_rng(0).bytes(3000)),
    ],
)
def test_what_is_not_read_is_refused_by_its_name(read, name, content):
    with pytest.raises(InputError, match=name):
        read(content())


def test_embeddings_are_features(read, path, tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(120, 3))
    table = pd.DataFrame({"emb": [*vectors[:-1].tolist(), None], "y": vectors[:, 1], "tags": [[1], [2, 3]] * 60})
    for content in (table.to_json(orient="records", lines=True), written(table.to_parquet)):
        assert list(read(content, drop="emb")) == ["y", "tags"]
        frame = read(content)
        assert list(frame) == ["emb.0", "emb.1", "emb.2", "y", "tags"]
        np.testing.assert_allclose(frame.iloc[:, :3], [*vectors[:-1], [np.nan] * 3], atol=1e-9)
    options = f"--target y --model linear --effort quick --jobs 1 --json {tmp_path / 'out.json'}"
    main(["diagnose", str(path), *options.split()], standalone_mode=False)
    diagnosis = whyerr.load(tmp_path / "out.json")
    assert diagnosis.error.value < 0.1 * diagnosis.baseline.value


def test_long_whole_numbers_stay_exact_beside_a_gap(read):
    ids = [2**53 + 1, None, 2**53 + 3]
    content = written(
        lambda to: pq.write_table(pa.table({"id": ids, "full": [2**60 + 1, -1, 5], "n": [1, None, 2]}), to)
    )
    frame = read(content, missing="-1")
    assert (frame["id"].dropna().tolist(), frame["full"].dropna().tolist()) == (ids[::2], [2**60 + 1, 5])
    assert frame["n"].dtype == float
    assert read(content, text="id")["id"][0] == str(ids[0])


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ('"yyyy-MM-dd HH:mm:ss.SSS"', '"2024-01-31 09:05:07.250"', "2024-01-31 09:05:07.25"),
        ("M/d/yyyy", "1/2/2024", "2024-01-02"),
        (r"'yyyy-MM-dd\'T\'HH:mmZ'", "2024-01-31T09:05+0100", "2024-01-31 08:05"),
        ('"d MMMM yy h:mm a"', "'3 March 24 2:30 PM'", "2024-03-03 14:30"),
    ],
)
def test_arff_dates_ranges_and_weights(read, pattern, cell, moment):
    head = ["@relation r", f"@attribute at date {pattern}", "@attribute x real [0.0,10.0]", "@attribute c {a,b}"]
    frame = read([*head, "@data", f"{cell},1.5,a,{{2.5}}", "% remark", "", "?,2,b", f"{{0 {cell},2 b}}, {{3}}"])
    assert frame["at"][[0, 2]].tolist() == [pd.Timestamp(moment)] * 2
    assert frame[["x", "c", "weight"]].values.tolist() == [[1.5, "a", 2.5], [2, "b", 1], [0, "b", 3]]


@given(st.integers(1, 39), st.sampled_from(["", "remark"]))
def test_semicolons_with_a_last_separator_that_later_rows_leave_off(tmp_path_factory, n_whole, last_name):
    path = tmp_path_factory.getbasetemp() / "semicolons.csv"
    rows = [f"{i},5;{i * 7 % 11},25{';' * (i < n_whole)}" for i in range(40)]
    path.write_text("\n".join([f"length;beam;{last_name}", *rows]))
    assert read_table(path)[["length", "beam"]].values.tolist() == [[i + 0.5, i * 7 % 11 + 0.25] for i in range(40)]


def test_an_accounting_format(read):
    lines = ["n,paid,owed", '1," $1,200.50 ",5 €', "2, $-   ,- €", '3," $ (3.25)",7 €', "4,$-,8 €"]
    assert read(lines)[["paid", "owed"]].values.tolist() == [[1200.5, 5], [0, 0], [-3.25, 7], [0, 8]]


def test_any_word_can_be_a_unit(read):
    cars = [f"{1000 + 7 * i} CC,{60 + i} bhp,{i % 9 + 1} year{'s' * (i % 9 > 0)},{i % 12 + 1} PM" for i in range(300)]
    frame = read(["engine,power,age,sold", *cars])
    assert frame.iloc[1].tolist() == [1007, 61, 2, "2 PM"]
    flats = read(["n,size", *(f"{i % 7},{i % 8 + 1} {('BHK', 'Bedroom')[i % 3 == 0]}" for i in range(48))])
    assert flats["size"][1] == "2 BHK"
    assert "several units" in flats.attrs["notes"][0]


def test_a_second_unit_is_named_and_its_mend_works_the_first_time(read):
    rows = [f"{i % 7},{10 + i / 4} {'km/kg' if i % 20 == 9 else 'kmpl'}" for i in range(240)]
    frame, message = as_advised(read, ["n,mileage", *rows])
    assert re.search("kmpl.*km/kg.*different units", message)
    assert np.array_equal(frame["mileage"], [np.nan if i % 20 == 9 else 10 + i / 4 for i in range(240)], equal_nan=True)


def test_the_mend_for_words_among_numbers_clears_them_all(read):
    words = ["ask", "on request", "don't know"] * 4
    frame, _ = as_advised(read, ["n,price", *(f"{i % 7},{cell}" for i, cell in enumerate([*range(100), *words]))])
    assert frame["price"].dropna().tolist() == list(range(100))


@pytest.mark.parametrize("n_words", [20, 400])
def test_short_texts_of_codes_are_text(read, n_words):
    codes = np.random.default_rng(0).integers(n_words, size=(900, 3))
    rows = [f"w{a} w{b} w{c},ORD {i:05},{i % 2}" for i, (a, b, c) in enumerate(codes)]
    table = encode_table(read(["seen,order,y", *rows]))
    assert (list(table.texts), table.skipped) == (["seen"], ("order",))


def test_the_commands_take_a_files_own_weights_and_queries_as_such(path, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 80))
    head = ["@relation r", "@attribute x real", "@attribute label real", "@data"]
    weighted = "\n".join(
        [*head, *(f"{a},{a + b},{{{i % 3 + 1}}}" for i, (a, b) in enumerate(zip(x, noise, strict=True)))]
    )
    ranked = "\n".join(f"{a + b} qid:{i // 4} 1:{a}" for i, (a, b) in enumerate(zip(x, noise, strict=True)))
    for content, option in ((weighted, "sample_weight"), (ranked, "groups")):
        path.write_text(content)
        options = f"--target label --model linear --effort quick --jobs 1 --json {tmp_path / 'out.json'}"
        main(["diagnose", str(path), *options.split()], standalone_mode=False)
        run = whyerr.load(tmp_path / "out.json").run
        assert (run.n_columns, dict(run.settings)[option]) == (1, "given")


def test_a_dropped_column_is_set_aside_unread_in_both_files_of_a_pair(tmp_path):
    for name, column in (("old", "Embedding"), ("new", "embedding")):
        pd.DataFrame({"x": [1, 2], column: [[0.5, 1.5], [2.5, 3.5]]}).to_parquet(tmp_path / name)
    (tmp_path / "bare").write_text("x\n3\n4\n")
    for table in read_pair(tmp_path / "old", tmp_path / "new", reading := Reading(drop=["embedding"])):
        assert (list(table.frame), list(table.dropped)) == (["x"], ["Embedding"])
    assert reading.notes == []
    assert read_pair(tmp_path / "old", tmp_path / "bare", reading)[1].dropped is None


def merged(rows, ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for each in ranges.split():
        book.active.merge_cells(each)
    return written(book.save)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sheet", [None, 1])
def test_a_merged_cell_gives_its_value_to_each_row_that_it_spans(read, sheet):
    rows = [["Fleet"], [], ["port", "fee", "boats"], ["Ayr", 7, 3], [None, None, 1], ["Oslo", 8, 5], [], [None, 9, 2]]
    frame = read(merged([*rows, ["Total", None, 11]], "A1:C2 A4:A5 B4:B5 A6:A7 B6:B7 C6:C7 A9:B9"), sheet=sheet)
    assert frame.fillna("").to_numpy().tolist() == [["Ayr", 7, 3], ["Ayr", 7, 1], ["Oslo", 8, 5], ["", 9, 2]]
    assert [note for note in frame.attrs["notes"] if "merged" in note] == [str(Guess.MERGED_DOWN(["port", "fee"]))]


def test_a_cell_that_is_merged_across_columns_is_called_ambiguous(read):
    frame = read(merged([["port", "May", "June"], ["Ayr", 7, 3], ["Oslo", 12], ["Rye", 1, 2]], "B3:C3"))
    assert frame["June"].isna().tolist() == [False, True, False]
    assert frame.attrs["notes"] == [str(Guess.MERGED_ACROSS([3]))]


def test_a_missing_file_of_a_pair_is_named_once(tmp_path):
    with pytest.raises(InputError, match=r"^Cannot read") as refusal:
        read_pair(tmp_path / "absent.csv", tmp_path / "other.csv", Reading())
    assert str(refusal.value).count("absent.csv") == 1
