"""The rows that the command sends for labels come back, and are added to the table as a user would add them."""

import csv

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import whyerr
from whyerr._acquire.results import Acquisition
from whyerr._cli.files import save_csv
from whyerr._cli.main import main

N_OLD, NEW, AGAIN = 40, [3, 0, 7, 12], [5]
FEATURES = ["day", "price", "share", "+/-", "tag"]
READING = "--target y --drop id"


def lines(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=";"))


def write(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        [
            f"00{i}",
            f"{i % 28 + 1:02}/03/2024",
            i**2 % 13,
            f"-1.{200 + i},50 €",
            f"{i}%",
            i % 7,
            ["@home", "-", ""][i % 3],
        ]
        for i in range(60)
    ]
    header = ["id", "day", "y", *FEATURES[1:]]
    write("whole.csv", [header, *rows])
    write("old.csv", [header, *rows[:N_OLD]])
    write("pool.csv", [(row[:2] + row[3:])[::-1] for row in [header, *rows[N_OLD:]]])


def sent(monkeypatch, sampling, file="old.csv", new=NEW):
    """The file that the command writes for a fixed choice of rows, with its labels filled in."""

    def choose(model, X, y, *, pool, **options):
        result = object.__new__(Acquisition)
        weights = [0.5, 1.125, 2.25, 1.0] if sampling == "weighted" else None
        vars(result).update(to_label=new, to_relabel=AGAIN, weights=weights, sampling=sampling)
        vars(result).update(pool_file_rows=[i + 2 for i in new], file_rows=[i + 2 for i in AGAIN])
        return result

    monkeypatch.setitem(vars(whyerr), "acquire", choose)
    monkeypatch.setattr("whyerr._cli.output._print", lambda result: None)
    done = CliRunner().invoke(main, f"acquire {file} {READING} --pool pool.csv --budget 4 --rows out.csv")
    assert done.exit_code == 0, done.output
    header, *rows = lines("out.csv")
    assert {row[2] for row in rows} == {""}
    return [header, *([*row[:2], int(row[0]) ** 2 % 13, *row[3:]] for row in rows)]


def by_name(old, new):
    frames = [pd.DataFrame(rows, columns=header) for header, *rows in (old, new)]
    both = pd.concat(frames).fillna("")
    return [list(both), *both.to_numpy().tolist()]


def pasted(old, new):
    return [[*row, *[""] * (len(new[0]) - len(row))] for row in old] + new[1:]


def handed(monkeypatch, words):
    calls = []

    def record(*arguments, **keywords):
        calls.append((*arguments[1:3], keywords))
        raise KeyboardInterrupt

    monkeypatch.setitem(vars(whyerr), words.split()[0], record)
    done = CliRunner().invoke(main, f"{words} {READING}")
    assert done.exit_code == 130, done.output
    return calls[0]


@pytest.mark.parametrize("add", [by_name, pasted])
@pytest.mark.parametrize("sampling", ["picked", "weighted", "random"])
def test_the_next_round_gets_the_true_rows_once_with_their_marks(monkeypatch, add, sampling):
    write("both.csv", add(lines("old.csv"), sent(monkeypatch, sampling)))
    X, y, keywords = handed(monkeypatch, "diagnose both.csv")
    truth = whyerr.read_table("whole.csv").iloc[[*range(N_OLD), *np.add(NEW, N_OLD)]].reset_index(drop=True)
    pd.testing.assert_frame_equal(X, truth[FEATURES], check_dtype=False)
    assert y.tolist() == truth["y"].tolist()
    marks = {name: keywords[name].tolist() for name in ("chosen", "sample_weight") if name in keywords}
    expected = {
        "picked": {"chosen": [False] * N_OLD + [True] * 4},
        "weighted": {"sample_weight": [1] * N_OLD + [0.5, 1.125, 2.25, 1]},
    }
    assert marks == expected.get(sampling, {})


def test_a_third_round_keeps_the_marks_of_both(monkeypatch):
    write("two.csv", pasted(lines("old.csv"), sent(monkeypatch, "picked")))
    write("three.csv", pasted(lines("two.csv"), sent(monkeypatch, "picked", "two.csv", [1, 2])))
    for words in ("diagnose three.csv", "shift three.csv whole.csv"):
        X, _, keywords = handed(monkeypatch, words)
        assert list(X) == FEATURES
        assert keywords["chosen"].tolist() == [False] * N_OLD + [True] * 6


@pytest.mark.parametrize("command", ["certify", "diagnose"])
def test_picked_rows_do_not_test_logged_predictions(monkeypatch, command):
    write("both.csv", by_name(lines("old.csv"), sent(monkeypatch, "picked")))
    done = CliRunner().invoke(main, f"{command} both.csv {READING} --prediction share")
    assert done.exit_code == 2
    assert "--drop 'whyerr_chosen'" in done.stderr


def test_shift_takes_only_the_new_rows_that_were_drawn(monkeypatch):
    write("new.csv", sent(monkeypatch, "weighted"))
    X, _, keywords = handed(monkeypatch, "shift old.csv new.csv")
    assert list(X) == FEATURES
    assert keywords["sample_weight_new"].tolist() == [0.5, 1.125, 2.25, 1]
    write("new.csv", sent(monkeypatch, "picked"))
    assert "pass for a shift" in CliRunner().invoke(main, f"shift old.csv new.csv {READING}").stderr


def test_other_saved_rows_keep_text_that_looks_like_a_quantity_as_text():
    save_csv(pd.DataFrame({"said": ["-5 kg", "+44"]}), "rows.csv")
    assert pd.read_csv("rows.csv")["said"].tolist() == ["'-5 kg", "'+44"]
