import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr._cli.main import main
from whyerr._data.encoding import encode_table, fit_encoder
from whyerr._data.media import TextWeights, as_documents
from whyerr._learners.features import TableFeatures


@pytest.fixture(scope="module")
def corpus():
    """Each of three topics favours 40 of 400 words."""
    rng = np.random.default_rng(0)
    words, topics = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(400)], rng.integers(3, size=400)
    odds = np.where(np.arange(400) // 40 == np.arange(3)[:, None], 6.0, 1.0)
    return [" ".join(rng.choice(words, rng.integers(6, 14), p=odds[k] / odds[k].sum())) for k in topics], topics


@pytest.fixture(scope="module")
def linear_error(corpus):
    return 1 - cross_val_score(make_pipeline(TfidfVectorizer(), LogisticRegression(C=10)), *corpus).mean()


def test_the_weights_of_words_are_scikit_learns(corpus):
    documents = as_documents(corpus[0])
    weighted = TextWeights(characters=False).fit(documents[:300]).transform(documents[300:])
    theirs = TfidfVectorizer(sublinear_tf=True, min_df=2).fit(corpus[0][:300]).transform(corpus[0][300:])
    np.testing.assert_allclose((weighted @ weighted.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_a_shallow_tree_on_documents_has_bias(corpus, linear_error):
    model = make_pipeline(TfidfVectorizer(), DecisionTreeClassifier(max_depth=3))
    result = whyerr.diagnose(model, *corpus, effort="quick", n_jobs=1)
    assert result.noise.value <= linear_error
    assert result.verdict != "noise"


@pytest.mark.long
def test_a_column_of_text_in_a_file_is_used(corpus, linear_error, tmp_path):
    texts, topics = corpus
    table = pd.DataFrame({"text": texts, "length": map(len, texts), "topic": np.array(list("abc"))[topics]})
    table.to_csv(tmp_path / "texts.csv", index=False)
    words = ["diagnose", tmp_path / "texts.csv", "--target", "topic", "--model", "linear", "--effort", "quick"]
    done = CliRunner().invoke(main, [*map(str, words), "--jobs", "1", "--json", str(tmp_path / "out.json")])
    assert done.exit_code == 0, done.output
    result = whyerr.load(tmp_path / "out.json")
    assert result.error.value < linear_error + 0.04
    assert "leave out" not in " ".join(result.notes)


def test_text_is_told_from_ids_and_survives_its_frame(corpus):
    n = len(corpus[0])
    chinese = [
        None,
        *("".join(map(chr, 0x4E00 + row)) for row in np.random.default_rng(0).integers(50, size=(n - 1, 8))),
    ]
    frame = pd.DataFrame({"review": corpus[0], "id": [f"row-{i}" for i in range(n)], "tags": [[1]] * n, "zh": chinese})
    table = encode_table(frame.assign(town=["a", "b"] * (n // 2)))
    assert (list(table.texts), table.skipped, table.names[0]) == (["review", "zh"], ("id", "tags"), "town")
    old = frame.assign(town=["a", "b"] * (n // 2))
    encoder = pickle.loads(pickle.dumps(fit_encoder(old)))
    np.testing.assert_allclose(encoder.transform(old[5:7]).values, table.values[5:7])
    assert list(encode_table(frame["id"].tolist()).texts) == ["x0"]


def test_the_scores_of_text_leak_no_target(corpus):
    noise = np.random.default_rng(1).normal(size=len(corpus[0]))
    scores = TableFeatures().fit_transform(encode_table(corpus[0]).to_frame(), noise)
    assert abs(np.corrcoef(scores[:, -1], noise)[0, 1]) < 0.15


def test_small_images_are_flattened_and_large_ones_keep_their_signal():
    rng = np.random.default_rng(0)
    small = rng.normal(size=(30, 1, 4, 4))
    for X in (small, list(small), small.tolist()):
        np.testing.assert_array_equal(encode_table(X).values, small.reshape(30, 16))
    large, bright = rng.integers(200, size=(200, 50, 45, 3), dtype=np.uint8), np.arange(200) % 2
    large[bright == 1, 10:30, 10:30] += 40
    table = encode_table(large)
    np.testing.assert_allclose(fit_encoder(large).transform(large[3:5]).values, table.values[3:5], atol=1e-9)
    assert table.values.shape == (200, 21)
    assert "reference_features" in str(table.reductions[0])
    assert abs(np.corrcoef(table.values[:, 0], bright)[0, 1]) > 0.9
    assert encode_table([np.zeros((2, 2)), np.zeros((3, 2))]) is None


def test_features_for_the_references_lower_the_floor():
    rng = np.random.default_rng(0)
    X, hidden = rng.normal(size=(2, 150, 2))
    y = 2 * hidden[:, 0] + rng.normal(size=150) / 2
    diagnosis = whyerr.diagnose(DummyRegressor(), X, y, reference_features=hidden, effort="quick", n_jobs=1)
    assert diagnosis.shares["noise"].value == pytest.approx(0.25 / 4.25, abs=0.04)
    with pytest.raises(whyerr.InputError, match="reference_features has 149"):
        whyerr.diagnose(DummyRegressor(), X, y, reference_features=hidden[1:])
