"""Values are planted in tables and models, and then sought in everything that is saved."""

import base64
import json
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import whyerr
from whyerr._core.wording import shared
from whyerr._data.privacy import identifies, private_levels
from whyerr._study.provenance import describe
from whyerr._tables.read import read
from whyerr._tables.reading import Reading

QUICK = {"effort": "quick", "n_jobs": 1}
SALARY = 9_870_000
# Every planted text holds "canary", and every planted number starts with 987.
PLANTED = re.compile(r"canary|(?<![\d.,])(9,?87\d?,?\d00|9\.87\d*e)", re.IGNORECASE)
PEOPLE = {
    "email": [f"canary.{letter}@example.org" for letter in "abcdefghij"],
    "x7": [f"{first} Canary" for first in ("Ann", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ida", "Jo")],
    "customer_id": [987_000 + 100 * i for i in range(10)],
}


class Remote(RegressorMixin, BaseEstimator):
    """A line in the column x. As clients do, it quotes its key and a cell in its warnings and errors."""

    def __init__(self, api_key="", where="", options=None, alpha=1.0):
        self.api_key, self.where, self.options, self.alpha = api_key, where, options, alpha

    def fit(self, X, y):
        if self.alpha < 0 or self.where == "canary-0ff1ine":
            raise type("Refused", (Exception,), {})(f"no access for {self.api_key}")
        warnings.warn(f"{self.api_key} expires soon; first row {X.iloc[0].tolist()}", stacklevel=1)
        self.line_ = Ridge(self.alpha).fit(X[["x"]], y)
        return self

    def predict(self, X):
        return self.line_.predict(X[["x"]])


def remote():
    return Remote("canary-key", "postgresql://ann:canary@db/pay", {"headers": [("X-Canary", "canary")]})


def payroll(column="email", n=600, seed=0):
    """Each person has a level of pay, and the first is paid erratically."""
    rng = np.random.default_rng(seed)
    person = rng.integers(10, size=n)
    X = pd.DataFrame({"x": rng.normal(size=n), column: np.array(PEOPLE[column])[person]})
    y = 50_000 + 2_000 * X.x + 3_000 * (person % 4) + rng.normal(size=n) * np.where(person == 0, 20_000, 500)
    return X, y.rename("salary")


def saved(result):
    page = result.to_html()
    pictures = (base64.b64decode(each).decode() for each in re.findall(r"base64,([^\"]+)", page))
    # A picture's words are in its text, or in comments beside their outlines.
    words = [word for picture in pictures for word in re.findall(r"<!--.*?-->|<text.*?</text>", picture, re.DOTALL)]
    return "\n".join([result.to_json(), re.sub(r"base64,[^\"]+", "", page), *words, *result.metrics()])


def leaks(text):
    return [text[max(found.start() - 70, 0) : found.end() + 20] for found in PLANTED.finditer(text)]


@pytest.mark.long
def test_addresses_a_key_and_an_outlying_salary_are_not_saved(tmp_path):
    X, y = payroll()
    y[7] = SALARY
    found = whyerr.diagnose(remote(), X, y, loss="absolute", by="email", **QUICK)
    assert found.contradictions[0].label == "9,870,000"
    assert found.row_table().label[7] == SALARY
    assert {each.name for each in found.segments} == set(PEOPLE["email"])
    assert leaks(saved(found)) == []
    found.to_json(tmp_path / "found.json")
    loaded = whyerr.load(tmp_path / "found.json")
    assert (loaded.suspects[0], loaded.error, loaded.metrics()) == (7, found.error, found.metrics())
    assert len({each.name for each in loaded.segments}) == 10
    assert list(loaded.segments) == sorted(loaded.segments, key=lambda each: -each.error.value)
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()


@pytest.mark.parametrize("column", PEOPLE)
@pytest.mark.long
def test_patterns_and_slices_name_people_only_in_memory(column):
    found = whyerr.diagnose(remote(), *payroll(column), loss="absolute", groups=False, **QUICK)
    assert leaks(found.slices[0].rule)
    assert leaks(found.patterns[0].profile[0].label)
    assert leaks(saved(found)) == []
    profile = found.to_dict()["patterns"][0]["profile"]
    assert [each["label"] for each in profile] == [f"(withheld {i})" for i in range(1, 11)]
    assert [each["observed"] for each in profile] == sorted(each.observed for each in found.patterns[0].profile)


def test_ordinary_levels_and_settings_are_saved():
    X, y = payroll()
    X = X.assign(shop=X.pop("email").map(dict(zip(PEOPLE["email"], "abcdefghij", strict=True))))
    model = make_pipeline(make_column_transformer(("passthrough", ["x"])), Ridge(3.0, solver="svd"))
    data = whyerr.diagnose(model, X, y, loss="absolute", **QUICK).to_dict()
    assert data["slices"][0]["rule"] == "shop is 'a'"
    assert "Ridge(alpha=3.0, solver='svd')" in data["run"]["model"]


def searched(X, y):
    grid = {"alpha": [-1.0, 1.0, 9.0], "api_key": ["canary"], "options": [{"a": "canary"}]}
    return whyerr.audit_search(GridSearchCV(remote(), grid, cv=3), X, y, n_jobs=1)


ANALYSES = {
    "compare": lambda X, y: whyerr.compare([remote(), remote().set_params(alpha=900.0)], X, y, **QUICK),
    "sweep of a secret": lambda X, y: whyerr.sweep(
        remote(), X, y, param="api_key", values=["canary", "canaryb"], **QUICK
    ),
    "sweep of paths": lambda X, y: whyerr.sweep(remote(), X, y, param="where", values=["canary/1", "local"], **QUICK),
    "sweep of mappings": lambda X, y: whyerr.sweep(
        remote(), X, y, param="options", values=[{"a": "canary"}, None], **QUICK
    ),
    "remedies": lambda X, y: whyerr.remedies(
        remote(),
        X,
        y,
        candidates=[{"api_key": "canary"}, {"options": ("canary", 1)}, {"where": "canary-0ff1ine"}],
        **QUICK,
    ),
    "diagnose of subjects": lambda X, y: whyerr.diagnose(remote(), *payroll("customer_id"), by="customer_id", **QUICK),
    "excess_risk": lambda X, y: whyerr.excess_risk(remote(), X, y, **QUICK),
    "improve": lambda X, y: whyerr.improve(remote(), X, y, same_family=True, **QUICK),
    "acquire": lambda X, y: whyerr.acquire(
        remote(), X[["x"]], y, budget=20, pool=X.assign(x=X.x + 987_000), new_columns=X[["email"]], **QUICK
    ),
    "diagnose_predictions": lambda X, y: whyerr.diagnose_predictions(
        50_000 + X.x, y + 90_000 * (X.index > 120), X, loss="absolute", by="email", time=X.index, **QUICK
    ),
    "compare_predictions": lambda X, y: whyerr.compare_predictions(
        {"a": y + 900 + X.x, "b": y + 5000 * X.email.isin(PEOPLE["email"][:1])}, y, X, groups=False
    ),
    "classes that are people": lambda X, y: whyerr.diagnose_predictions(
        X.email.replace(PEOPLE["email"][1], PEOPLE["email"][0]).str[:8], X.email.str[:8], **QUICK
    ),
    "audit_search": searched,
    "certify": lambda X, y: whyerr.certify(remote().fit(*payroll(seed=1)), X, y),
    "decompose": lambda X, y: whyerr.decompose([X.x, -X.x], y, loss="absolute"),
}


@pytest.mark.filterwarnings("ignore:canary")
@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.long
def test_no_analysis_saves_a_planted_value(name):
    X, y = payroll(n=200)
    y[7] = SALARY
    assert leaks(saved(ANALYSES[name](X, y))) == []


def test_no_warning_or_failure_is_saved_from_a_checkpoint_or_a_reference(tmp_path):
    X, y = payroll(n=100)
    options = {"references": [Remote("canary", "canary-0ff1ine")], "checkpoint": tmp_path, **QUICK}
    for _ in ("fitted", "resumed"):
        result = whyerr.diagnose(remote(), X[["x"]], y, **options)
        assert sum(bool(leaks(note)) for note in result.notes) >= 2
        assert leaks(result.to_json()) == []


def test_a_failure_on_the_pool_is_not_saved():
    def known(X):
        if X.x.max() > 100:
            raise ValueError("canary is out of range")
        return X

    X, y = payroll(n=100)
    model, pool = make_pipeline(FunctionTransformer(known), Ridge()), pd.DataFrame({"x": np.r_[X.x + 0.01, 500]})
    result = whyerr.acquire(model, X[["x"]], y, budget=10, pool=pool, **QUICK)
    assert leaks(" ".join(result.notes))
    assert leaks(result.to_json()) == []


def test_the_notes_on_a_file_are_saved_without_its_cells(tmp_path):
    rows = [f'0987{i}00;987{i}00,5 canary;{"canary " * (i % 2)}canary;"canary" x;1{i + 3}/01/2024' for i in range(7)]
    (tmp_path / "t.csv").write_text("\n".join(["code;pay;town;part;day", *rows, "1;?;Canary;a;"]))
    reading = Reading()
    read(tmp_path / "t.csv", reading)
    quoting = re.compile("canary|987|/2024", re.IGNORECASE).search
    assert len(list(filter(quoting, map(str, reading.notes)))) == 6
    assert list(filter(quoting, (shared(str(note)) for note in reading.notes))) == []


def test_a_remedy_keeps_its_code_in_memory():
    found = whyerr.remedies(remote(), *payroll(n=100), candidates=[{"api_key": "canary"}], **QUICK)
    assert "model = model.set_params(api_key='canary')" in [each.code for each in found.ranked]


def test_shift_saves_no_person_rare_level_or_extreme():
    (X, y), (X_new, y_new) = payroll(), payroll(seed=1)
    rng = np.random.default_rng(2)
    for table in (X, X_new):
        table["town"], table["bonus"] = rng.choice(["york", "bath"], 600), rng.uniform(size=600)
    X.loc[3, "x"], X_new["bonus"] = -3.987, X_new.bonus + 0.5
    X_new.loc[5, "bonus"] = SALARY
    X_new.loc[:99, "email"], X_new.loc[100, "email"] = "canary.new@example.org", "canary.once@example.org"
    X_new.loc[:59, "town"], X_new.loc[60, "town"] = "leeds", "canaryville"
    X_new.loc[400:, "x"] += 8
    found = whyerr.shift(remote(), X, y, X_new, y_new, loss="absolute", **QUICK)
    assert "canary.once@" in str(found.accidents)
    assert "-3.99" in str(found.columns)
    text = saved(found)
    assert leaks(text) == []
    assert "-3.99" not in text
    assert "'leeds'" in text


def test_a_rare_class_is_not_named():
    X = np.random.default_rng(0).normal(size=(200, 2))
    y = np.where(np.arange(200) < 3, "canary", np.where(X[:, 0] > 0, "up", "down"))
    found = whyerr.diagnose(LogisticRegression(), X, y, **QUICK)
    assert leaks(" ".join(found.notes))
    assert leaks(saved(found)) == []


@pytest.mark.long
def test_the_command_line_saves_no_cell_or_setting(tmp_path):
    X, y = payroll("x7")
    X = X.assign(ref=[f"0987{i % 3}00" for i in range(len(X))], town=["canary ", "canary", *["york"] * 598])
    X.assign(salary=y).to_csv(tmp_path / "pay.csv", index=False)
    (tmp_path / "own.py").write_text(
        "from sklearn.dummy import DummyRegressor\n"
        "class Own(DummyRegressor):\n"
        "    def __init__(self, where=None):\n"
        "        super().__init__()\n"
        "        self.where = where\n"
    )
    commands = {
        "diagnose": ["--model", "linear", "--by", "x7"],
        "compare": ["--model", "own.py:Own where=canary/1", "--model", "own.py:Own where=canary/2"],
    }
    for command, flags in commands.items():
        common = ["pay.csv", "--target", "salary", "--effort", "quick", "--jobs", "1", "--json", "out.json"]
        call = [sys.executable, "-m", "whyerr", command, *common, *flags]
        printed = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        assert command == "compare" or "x7 is 'Ann Canary'" in printed
        assert leaks((tmp_path / "out.json").read_text()) == []


class Talkative:
    def __repr__(self):
        return "canary"


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(FunctionTransformer(kw_args={"k": "canary"}), remote()),
        make_pipeline(OneHotEncoder(categories=[["canary"]]), Ridge()),
        GridSearchCV(remote(), [{"password": ["canary"]}]),
        Remote(where="canary", options=Talkative()),
        Remote(api_key=987_000, options={"pin": 987_000, "canary": b"canary"}),
        whyerr.from_functions(lambda X, y, seed, k: 0, lambda model, X: X, k="canary"),
    ],
)
def test_a_description_holds_no_secret(model):
    assert leaks(describe(model)) == []


def test_a_description_holds_the_settings_that_were_changed():
    assert describe(RandomForestRegressor(7, max_features="sqrt")) == (
        "RandomForestRegressor(max_features='sqrt', n_estimators=7)"
    )


@pytest.mark.parametrize(
    ("name", "levels", "private"),
    [
        ("x", ["+44 20 7946 0001", "555-0102", "(020) 794 6003"], True),
        ("x", ["P001", "P002", "P003"], True),
        ("x", ["Lee, Ann", "Jan van Dijk", "Émile Roy"], True),
        ("assignedAgent", ["ann", "bo", "cy"], True),
        ("x", [f"{a}{b}" for a in "abcdefgh" for b in "abcdefgh"], True),
        ("customer_type", ["new", "returning", "trade"], False),
        ("has_phone", ["yes", "no"], False),
        ("city", ["Leeds", "York", "New York"], False),
    ],
)
def test_which_columns_identify_people(name, levels, private):
    assert private_levels(name, levels * 20) == (set(levels) if private else set())


def test_a_subject_given_as_groups_is_private_under_any_name():
    groups = np.arange(120) % 6
    assert private_levels("x", np.array(list("abcdef"))[groups], groups) == set("abcdef")
    assert private_levels("x", np.array(list("ab"))[groups % 2], groups) == set()
    assert identifies("x", groups + 10.0, groups)
    assert not identifies("email_opens", groups % 3 + 10.0, groups)


def test_a_released_file_opens_with_its_rows_and_is_saved_without_them():
    path = Path(__file__).parent / "fixtures" / "format-1" / "decomposition.json"
    loaded = whyerr.load(path)
    assert loaded.rows.error.tolist() == json.loads(path.read_text())["rows"]["error"]
    assert loaded.to_dict()["rows"] is None
