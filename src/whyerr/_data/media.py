"""Free text and images as a bounded number of columns."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from whyerr._core.arrays import Array, Floats

# The characters of a document that are read as words, and those that are read letter by letter too.
LONGEST_FOR_WORDS, LONGEST_FOR_CHARACTERS = 20_000, 300
MOST_TERMS = 30_000
MOST_ROWS_FOR_TOPICS = 3000
MOST_TOPICS = 24
_WIDTH = 2**18
_CHUNK = 5000
_HASHING: dict[str, Any] = {"n_features": _WIDTH, "alternate_sign": False, "norm": None, "dtype": np.float32}
# Chinese and Japanese put no spaces between words.
WORD = r"[\u3040-\u30ff\u3400-\u9fff]|\w+"
_WORDS = HashingVectorizer(token_pattern=WORD, **_HASHING)
_CHARACTERS = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 4), **_HASHING)

MOST_CELLS_KEPT = 256
MOST_CELLS_POOLED = 3072
MOST_COMPONENTS = 48
MOST_ROWS_FOR_COMPONENTS = 2000
_CHUNK_CELLS = 4_000_000


class Document(str):
    """Text that keeps the counts of its terms. They are left out of its pickle."""

    counts: tuple[Array, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        return Document, (str(self),)


def as_documents(texts: Iterable[Any]) -> Array:
    """A missing value is an empty document."""
    cells = [text if type(text) is Document else Document(text if isinstance(text, str) else "") for text in texts]
    return np.fromiter(cells, object, len(cells))


def count_terms(texts: Iterable[Any]) -> Any:
    """Documents × hashed terms: the words, then the runs of characters."""
    documents = as_documents(texts)
    new = [document for document in documents if not hasattr(document, "counts")]
    for start in range(0, len(new), _CHUNK):
        chunk = new[start : start + _CHUNK]
        words = _WORDS.transform(text[:LONGEST_FOR_WORDS] for text in chunk)
        runs = _CHARACTERS.transform(text[:LONGEST_FOR_CHARACTERS] for text in chunk)
        both = sparse.hstack([words, runs], format="csr")
        for document, first, last in zip(chunk, both.indptr, both.indptr[1:], strict=False):
            document.counts = both.indices[first:last], both.data[first:last]
    terms, counts = zip(*(document.counts for document in documents), strict=True)
    starts = np.cumsum([0, *map(len, terms)])
    return sparse.csr_matrix((np.concatenate(counts), np.concatenate(terms), starts), (len(documents), 2 * _WIDTH))


class TextWeights:
    """Sublinear TF-IDF of the commonest terms that occur in two documents. Words and characters weigh the same."""

    def __init__(self, *, characters: bool = True) -> None:
        self.characters = characters

    def fit(self, texts: Array) -> Self:
        counts = count_terms(texts)
        spread = np.bincount(counts.indices, minlength=2 * _WIDTH)
        self.blocks_ = []
        for start in (0, _WIDTH) if self.characters else (0,):
            shared = start + np.flatnonzero(spread[start : start + _WIDTH] > 1)
            terms = np.sort(shared[np.argsort(-spread[shared], kind="stable")[:MOST_TERMS]]) if len(shared) else [start]
            self.blocks_.append((terms, TfidfTransformer(sublinear_tf=True).fit(counts[:, terms])))
        return self

    def transform(self, texts: Array) -> Any:
        counts = count_terms(texts)
        blocks = [weights.transform(counts[:, terms]) for terms, weights in self.blocks_]
        return sparse.hstack(blocks, format="csr", dtype=np.float64) / np.sqrt(len(blocks))


class TextReader:
    """Reads one column of free text. Its `topics` are the main directions of the TF-IDF, found without the target."""

    def __init__(self, texts: Any, *, topics: bool) -> None:
        self._n_rows, self._known = len(texts), dict[str, Document]()
        self._weights, self._axes = TextWeights(), np.empty((0, 0))
        if topics:
            sample = self.documents(texts)[_sampled(len(texts), MOST_ROWS_FOR_TOPICS)]
            matrix = self._weights.fit(sample).transform(sample)
            n_topics = min(MOST_TOPICS, len(texts) // 20 + 1, matrix.shape[1])
            self._axes = randomized_svd(matrix, n_topics, n_iter=3, random_state=0)[2]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {}}

    def documents(self, texts: Any) -> Array:
        """As many as it was fitted on are kept, so that their terms are counted once and not in every fit."""
        documents = as_documents(
            self._known.get(text, text) if isinstance(text, str) else "" for text in texts.tolist()
        )
        if len(self._known) < self._n_rows:
            self._known.update(zip(documents, documents, strict=True))
        return documents

    def topics(self, documents: Array) -> Floats:
        if not len(self._axes):
            return np.empty((len(documents), 0))
        chunks = (documents[start : start + _CHUNK] for start in range(0, len(documents), _CHUNK))
        return np.vstack([self._weights.transform(chunk) @ self._axes.T for chunk in chunks])


def as_images(X: Any) -> Array | None:
    """`X` as one array, if its rows are numbers in two dimensions or more, all of one shape."""
    try:
        if (np.ndim(X[0]) + 1 if isinstance(X, list | tuple) and X else len(getattr(X, "shape", ()))) < 3:
            return None
        images = np.asarray(X)
    except (TypeError, ValueError):
        return None
    return images if images.dtype.kind in "biuf" and images.size else None


class Components:
    """The principal components of large images' block means, found without the target."""

    def __init__(self, images: Array) -> None:
        sample = _pooled(images, _sampled(len(images), MOST_ROWS_FOR_COMPONENTS))
        self._centre, n_components = sample.mean(axis=0), min(MOST_COMPONENTS, len(images) // 10 + 1)
        self._axes = randomized_svd(sample - self._centre, n_components, random_state=0)[2]

    def transform(self, images: Array) -> Floats:
        chunks = np.array_split(np.arange(len(images)), math.ceil(len(images) / MOST_ROWS_FOR_COMPONENTS))
        return np.vstack([(_pooled(images, rows) - self._centre) @ self._axes.T for rows in chunks])


def _sampled(n_rows: int, most: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def _pooled(images: Array, rows: Array) -> Floats:
    """Means of blocks, which grow along the longest axis until few enough are left. A missing cell counts as zero."""
    shape = list(images.shape[1:])
    while math.prod(shape) > MOST_CELLS_POOLED:
        longest = int(np.argmax(shape))
        shape[longest] = shape[longest] * 3 // 4
    pooled = []
    for part in np.array_split(rows, min(math.ceil(len(rows) * images[0].size / _CHUNK_CELLS), len(rows))):
        block = np.nan_to_num(images[part].astype(np.float64), posinf=0, neginf=0)
        for axis, length in enumerate(shape, start=1):
            edges = np.arange(length + 1) * block.shape[axis] // length
            sizes = np.diff(edges).reshape(-1, *[1] * (block.ndim - axis - 1))
            block = np.add.reduceat(block, edges[:-1], axis=axis) / sizes
        pooled.append(block.reshape(len(part), -1))
    return np.vstack(pooled)
