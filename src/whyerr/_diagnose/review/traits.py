"""Columns that describe texts and embeddings in a way that people can read: a word, a length, a cluster."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.preprocessing import normalize

from whyerr._core.arrays import Array, Floats, Indices, finite_numbers
from whyerr._core.wording import Private, joined
from whyerr._data.encoding import EncodedTable
from whyerr._data.media import LONGEST_FOR_WORDS
from whyerr._data.predictions import Given
from whyerr._data.privacy import FEWEST_HOLDERS
from whyerr._stats.columns import Rule, SearchedTable, meets
from whyerr._study.log import Log
from whyerr._study.outcomes import check_length

MOST_ROWS, MOST_ROWS_CLUSTERED = 20_000, 5_000
MOST_WORDS, LEAST_SHARE = 600, 0.02  # of the rows
CLUSTERS, ROWS_FOR_A_CLUSTER = (3, 6, 12, 20), 25
TELLING_WORDS = 4
# A word with its apostrophe, so that "didn't" stays whole; or one character of a script without spaces.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|\w+(?:['’]\w+)?"


@dataclass(frozen=True, eq=False)
class Described:
    """A `sample` of a log, whose table also has the traits. They were chosen without the targets or the predictions."""

    whole: Log
    sample: Log
    embeddings: Any
    counters: dict[str, Any]
    clusterings: list[tuple[str | None, Any]]

    def meeting(self, rules: Sequence[Rule]) -> list[Array]:
        """For each rule, a mask of all the rows of the whole table."""
        table, masks = self.whole.design.table, list[list[Array]]()
        for start in range(0, self.whole.design.data.n_rows if rules else 0, MOST_ROWS):
            rows = np.arange(start, min(start + MOST_ROWS, self.whole.design.data.n_rows))
            values = self.values(table and table.take(rows), self.whole.places[rows])
            searched = SearchedTable(values, none := np.zeros(values.shape[1], bool), none, np.arange(len(rows)))
            masks.append([meets(rule, searched) for rule in rules])
        return [np.concatenate(parts) for parts in zip(*masks, strict=True)]

    def values(self, table: EncodedTable | None, places: Indices) -> Any:
        """The table's own columns, then each text's length and words, then the clusters."""
        blocks = [] if table is None else [table.values]
        for name, counter in self.counters.items():
            texts = [text[:LONGEST_FOR_WORDS] for text in table.texts[name]] if table else []
            blocks += [np.array([[len(text.split())] for text in texts], float), counter.transform(texts).toarray()]
        for source, model in self.clusterings:
            points = _points(source, table, self.embeddings, places)
            blocks.append(np.eye(model.n_clusters)[model.predict(points)])
        return sparse.hstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.hstack(blocks)


def describe(log: Log) -> Described:
    """Without embeddings, a text is clustered by its topics."""
    sample, embeddings = log.at_most(MOST_ROWS), _embeddings(log)
    design, table = sample.design, sample.design.table
    texts = table.texts if table else {}
    vocabularies = {name: words for name, each in texts.items() if (words := _Vocabulary.of(each, design.data.groups))}
    features: list[tuple[str, str, tuple[str, ...]]] = []
    counters = {}
    for name, words in vocabularies.items():
        counters[name] = CountVectorizer(token_pattern=_WORD, binary=True, vocabulary=words.words[words.common])
        features.append((f"the number of words in {name}", name, ()))
        for j in words.common:
            phrases = (joined(f"{name} {verb} the word ", words.quoted(j)) for verb in ("lacks", "has"))
            features.append((f"{name}: word {j}", name, tuple(phrases)))
    clusterings = []
    for source in [None] if embeddings is not None else list(vocabularies):
        points = _points(source, table, embeddings, sample.places)
        column = source or next(iter(vocabularies), "reference_features")
        for size in (size for size in CLUSTERS if size * ROWS_FOR_A_CLUSTER <= points.shape[0]):
            with warnings.catch_warnings(action="ignore"):  # There may be fewer distinct points.
                model = KMeans(size, n_init=3, random_state=design.seed % 2**32)
                model.fit(points[:: points.shape[0] // MOST_ROWS_CLUSTERED + 1])
            clusterings.append((source, model))
            for k, inside in enumerate(np.eye(size, dtype=bool)[model.predict(points)].T):
                told = vocabularies[column].telling(inside) if column in vocabularies else ""
                cluster = joined("the cluster with the words ", told) if told else f"cluster {k + 1} of {size}"
                # Nobody can picture the rows outside a cluster, so there is no phrase for them.
                features.append((f"{column}: cluster {k} of {size}", column, ("", joined(f"{column} is in ", cluster))))
    described = Described(log, sample, embeddings, counters, clusterings)
    if not features:
        return described
    base = table or EncodedTable(values=None, names=(), kinds=(), sources=())
    wider = replace(
        base,
        values=described.values(table, sample.places),
        names=(*base.names, *(name for name, _, _ in features)),
        sources=(*base.sources, *(source for _, source, _ in features)),
        kinds=(*base.kinds, *("trait" if phrases else "number" for _, _, phrases in features)),
        labels={**base.labels, **{name: phrases for name, _, phrases in features if phrases}},
    )
    more = np.ones(len(features), bool)
    shown, read = np.r_[design.shown, more], np.r_[design.read, ~more]
    design = replace(design, table=wider, shown=shown, read=read, data=replace(design.data, X=None))
    return replace(described, sample=replace(sample, design=design))


def _embeddings(log: Log) -> Any:
    """With a line for each row that the user gave."""
    if (features := log.options.reference_features) is None:
        return None
    if not sparse.issparse(features):
        features = finite_numbers(Given.of(features, "reference_features").cells, "reference_features")
        features = features.reshape(len(features), -1)
    check_length("reference_features", features.shape[0], log.n_given)
    return sparse.csr_matrix(features, dtype=float) if sparse.issparse(features) else features


def _points(source: str | None, table: Any, embeddings: Any, places: Indices) -> Any:
    """Of unit length, so that distance goes by the cosine. A few coordinates are taken as they are."""
    if source is not None:
        return normalize(table.values[:, (np.array(table.sources) == source) & (np.array(table.kinds) == "topic")])
    return normalize(embeddings[places]) if embeddings.shape[1] > 8 else embeddings[places]


@dataclass(frozen=True, eq=False)
class _Vocabulary:
    """`holds` is documents × words. `common` are the words that enough rows have, and enough lack, to make a slice."""

    words: Array
    holds: Any
    common: Indices
    ordinary: set[str]

    @classmethod
    def of(cls, documents: Array, groups: Indices | None) -> "_Vocabulary | None":
        texts = [text[:LONGEST_FOR_WORDS] for text in documents]
        counter = CountVectorizer(token_pattern=_WORD, binary=True, min_df=FEWEST_HOLDERS // 2)
        try:
            holds = counter.fit_transform(texts).tocsc()
        except ValueError:  # No word recurs.
            return None
        words, holders = counter.get_feature_names_out(), holds.getnnz(axis=0)
        rarer_side = np.minimum(holders, len(texts) - holders)
        common = np.argsort(-rarer_side, kind="stable")[:MOST_WORDS]
        common = common[rarer_side[common] >= min(max(FEWEST_HOLDERS, LEAST_SHARE * len(texts)), rarer_side.max())]
        return cls(words, holds, np.sort(common), _ordinary(texts, groups))

    def quoted(self, j: int) -> str:
        word = str(self.words[j])
        return repr(word) if word in self.ordinary else Private(repr(word))

    def telling(self, inside: Array) -> str:
        """The words that these rows have most often, beyond chance."""
        shares = self.holds.getnnz(axis=0) / len(inside)
        excess = self.holds.T @ (inside - inside.mean())
        scores: Floats = excess / np.sqrt(shares * (1 - shares) * inside.sum() * (1 - inside.mean()) + 1)
        scores[np.isin(self.words, list(ENGLISH_STOP_WORDS))] /= 2
        best = np.argsort(-scores, kind="stable")[:TELLING_WORDS]
        return joined(*(self.quoted(j) for j in best if scores[j] > 2), by=", ")


def _ordinary(texts: Sequence[str], groups: Indices | None) -> set[str]:
    """The words that may be saved. Enough texts, of two groups, have each by itself and in lower case, as no name is.

    That shows nothing where nobody writes capitals.
    """
    holders: dict[str, list[int]] = {}
    step = len(texts) // MOST_ROWS_CLUSTERED + 1
    for row in range(0, len(texts), step) if any(text != text.lower() for text in texts) else ():
        for word in set(_free_words(texts[row])):
            holders.setdefault(word, []).append(row if groups is None else groups[row])
    return {
        word for word, rows in holders.items() if len(rows) >= FEWEST_HOLDERS and len(set(rows)) > 1
    } | ENGLISH_STOP_WORDS


def _free_words(text: str) -> Iterator[str]:
    matches = (re.fullmatch(r"[(\"']*([^\W\d_]+(?:['’][^\W\d_]+)?)[.,;:!?)\"']*", token) for token in text.split())
    return (match[1] for match in matches if match and match[1].islower())
