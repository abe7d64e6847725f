import json
from pathlib import Path

import pytest

import whyerr

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures" / "format-1"
HOSTILE = "<script>alert(1)</script><img src=x> \"' $\\frac{a$ [bold]x[/nope] \x1b[2J 価格"


@pytest.fixture
def hostile():
    return HOSTILE


@pytest.fixture
def fixtures():
    return FIXTURES


@pytest.fixture
def saved():
    return lambda kind: whyerr.load(FIXTURES / f"{kind}.json")


@pytest.fixture
def edited(tmp_path):
    """The path of a copy of a saved result, after `change` has had its data."""

    def edit(kind, change, name="edited.json"):
        data = json.loads((FIXTURES / f"{kind}.json").read_text())
        change(data)
        (tmp_path / name).write_text(json.dumps(data))
        return str(tmp_path / name)

    return edit


@pytest.fixture
def renamed(edited):
    """A saved result in which every name that a user can choose is `text`."""

    def rename(kind, text):
        def change(data):
            data["run"] = (data["run"] or {}) | {"target": text, "model": text, "source": text}
            data["notes"] = [text]
            data.update({key: text for key in ("loss", "param", "metric") if key in data})
            for each in (*data.get("segments", ()), *data.get("ranked", ())):
                each["name"] = text
            data.update({key: [text] * len(data[key]) for key in ("values", "candidates") if key in data})

        return whyerr.load(edited(kind, change))

    return rename
