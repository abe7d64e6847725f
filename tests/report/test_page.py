import base64
import dataclasses
import json
import re
import subprocess
import sys
from html import unescape
from xml.etree import ElementTree

import matplotlib
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyerr
from whyerr._compare import plots
from whyerr._core.estimate import Estimate
from whyerr._core.wording import with_span
from whyerr._report import page as html
from whyerr._report import show
from whyerr._report.codec import encode
from whyerr._report.result import KINDS
from whyerr._report.summary import TextTable
from whyerr._study.provenance import describe

WITHOUT_PYPLOT = """
import sys, matplotlib, whyerr
matplotlib.rcParams.update({"backend": "pdf", "text.usetex": True, "font.size": 30, "savefig.bbox": "tight"})
before = dict(matplotlib.rcParams)
sys.stdout.buffer.write(whyerr.load(sys.argv[1]).to_html().encode())
assert dict(matplotlib.rcParams) == before and "matplotlib.pyplot" not in sys.modules
"""


def still_holds(new, old):
    """Later releases may add fields, but keep all that was saved."""
    if isinstance(old, dict):
        return all(key in new and still_holds(new[key], old[key]) for key in old)
    return len(new) == len(old) and all(map(still_holds, new, old)) if isinstance(old, list) else new == old


@pytest.mark.parametrize("kind", KINDS)
def test_a_result_saved_in_format_1_opens_and_tells_its_story_in_order(fixtures, saved, kind):
    result = saved(kind)
    assert still_holds(
        {"format": 1, "kind": kind, **encode(result)}, json.loads((fixtures / f"{kind}.json").read_text())
    )
    page = result.to_html()
    marks = ['class="verdict"', "<figure>", "The numbers", "Limits and notes", *["To repeat"] * bool(result.run)]
    places = [page.index(mark) for mark in marks]
    assert places == sorted(places)
    assert len(page.encode()) < 200_000
    assert "http" not in re.sub(r"base64,[^\"]*|http-equiv", "", page)


def test_the_page_holds_what_is_needed_to_repeat_the_run(saved):
    page = saved("diagnosis")._repr_html_()
    record = page[page.index("To repeat this run") :]
    for fact in ("target", "442 rows × 10 features", "DecisionTreeRegressor(max_depth=5)", "Seed", "scikit-learn 1."):
        assert fact in record
    assert page.index("What to do next") < page.index("<figure>")
    rules = re.findall(r"([^{}]+)\{", re.sub(r"/\*.*?\*/", "", re.search(r"<style>(.*)</style>", page, re.DOTALL)[1]))
    assert all(each.strip().startswith((".whyerr", "@media")) for rule in rules for each in rule.split(","))


def test_hostile_names_are_text_inside_the_pictures(renamed):
    name = "</text><b> $a_$ &"
    encoded = re.findall(r"base64,([^\"]+)", renamed("sweep", name).to_html())
    assert len(encoded) == 2
    for each in encoded:
        assert name in ElementTree.fromstring(base64.b64decode(each)).itertext()


@pytest.mark.long
def test_a_page_neither_reads_nor_changes_the_users_matplotlib(fixtures, saved):
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYPLOT, fixtures / "sweep.json"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    with matplotlib.rc_context({"lines.linewidth": 9}):
        assert done.stdout.decode() == saved("sweep").to_html()


@pytest.mark.long
def test_a_page_keeps_to_its_size(saved, monkeypatch):
    wordy = dataclasses.replace(saved("capacity"), notes=("<" * 100_000,) * 1000)
    page = wordy.to_html()
    assert len(page.encode()) < 1_000_000
    assert "more, in the saved result" in page
    with pytest.raises(whyerr.InputError, match="fewer at a time"):
        html.page(plots.stories([("a", wordy)] * 4))
    monkeypatch.setattr(html, "MOST_BYTES", 60_000)
    page = saved("diagnosis").to_html()
    assert len(page.encode()) < 60_000
    assert page.count("<figure>") == 1
    assert "left out here, to keep the page under 1 MB. Learning curve." in page


def rival(result, error, **run):
    return dataclasses.replace(result, error=error, run=dataclasses.replace(result.run, model="rival", **run))


def test_a_model_wins_a_comparison_only_if_its_interval_is_clear(saved):
    first = saved("diagnosis")
    for high, words in ((20, "Model B (rival) has the lowest"), (first.error.low + 1, "No clear winner: model B")):
        lead, *rest = plots.stories([("a", first), ("b", rival(first, whyerr.Estimate(10, 5, high)))])
        assert lead.headline.startswith(words)
        assert [row[0][0] for row in lead.numbers[0].rows] == ["B", "A"]
        assert [story.headline for story in rest] == [show.summarise(first).headline] * 2


def test_diagnoses_on_another_footing_are_not_compared(saved):
    first = saved("diagnosis")
    others = [rival(first, first.error, table_digest=digest) for digest in ("other", None)]
    others += [rival(first, first.error, settings=(("groups", "given"),)), dataclasses.replace(first, loss="absolute")]
    for other in others:
        stories = plots.stories([("a", first), ("b", other)])
        assert len(stories) == 2
        assert all("not compared" in story.limits[0] for story in stories)


def test_a_cell_is_set_as_a_figure_by_its_type_and_not_by_its_look():
    table = TextTable("", ("", "label", "error"), (("a", "17", with_span(Estimate(2, 1, 3))),))
    page = html.page([html.Story(title="", headline="", numbers=(table,))])
    assert '<td class="words" data-name="label">17</td>' in page
    assert '<td class="figure" data-name="error"><b>2.00</b> <small>(1.00 to 3.00)</small></td>' in page


def test_the_steps_of_an_improvement_keep_their_own_heading(saved):
    page = saved("improvement").to_html()
    assert ">The steps<" in page
    assert ">The cause<" not in page


def test_a_long_pipeline_is_named_down_to_its_model():
    model = describe(make_pipeline(*(StandardScaler(with_mean=False) for _ in range(20)), Ridge(alpha=3.0)))
    page = html.page([html.Story(title="", headline="", model=model)])
    assert re.search(r"<code>Pipeline\(.{1,80}….{1,120}Ridge\(alpha=3.0\)\)\]\)</code>", unescape(page))
