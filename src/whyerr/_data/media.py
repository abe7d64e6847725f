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
_WORDS = HashingVectorizer(token_pattern=r"[\u3040-\u30ff\u3400-\u9fff]|\w+", **_HASHING)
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
        for start in (0, _WIDTH)[: 1 + self.characters]:
            shared = start + np.flatnonzero(spread[start : start + _WIDTH] > 1)
            terms = np.sort(shared[np.argsort(-spread[shared], kind="stable")[:MOST_TERMS]]) if len(shared) else [start]
            self.blocks_.append((terms, TfidfTransformer(sublinear_tf=True).fit(counts[:, terms])))
        return self

    def transform(self, texts: Array) -> Any:
        counts = count_terms(texts)
        blocks = [weights.transform(counts[:, terms]) for terms, weights in self.blocks_]
        return sparse.hstack(blocks, format="csr", dtype=np.float64) / np.sqrt(len(blocks))


def topics(documents: Array) -> Floats:
    """Each document's place along the main directions of the TF-IDF, which are found without the target."""
    sample = documents[np.sort(np.random.default_rng(0).permutation(len(documents))[:MOST_ROWS_FOR_TOPICS])]
    weights = TextWeights().fit(sample)
    matrix = weights.transform(sample)
    axes = randomized_svd(
        matrix, min(MOST_TOPICS, len(documents) // 20 + 1, matrix.shape[1]), n_iter=3, random_state=0
    )[2]
    chunks = (documents[start : start + _CHUNK] for start in range(0, len(documents), _CHUNK))
    return np.vstack([weights.transform(chunk) @ axes.T for chunk in chunks])


def as_images(X: Any) -> Array | None:
    """`X` as one array, if its rows are numbers in two dimensions or more, all of one shape."""
    try:
        if (np.ndim(X[0]) + 1 if isinstance(X, list | tuple) and X else len(getattr(X, "shape", ()))) < 3:
            return None
        images = np.asarray(X)
    except (TypeError, ValueError):
        return None
    return images if images.dtype.kind in "biuf" and images.size else None


def image_columns(images: Array) -> Floats:
    """The cells of small images. Of larger ones, the principal components of block means, found without the target."""
    cells = math.prod(images.shape[1:])
    if cells <= MOST_CELLS_KEPT:
        return images.reshape(len(images), cells).astype(np.float64)
    sample = _pooled(images, np.sort(np.random.default_rng(0).permutation(len(images))[:MOST_ROWS_FOR_COMPONENTS]))
    centre = sample.mean(axis=0)
    axes = randomized_svd(sample - centre, min(MOST_COMPONENTS, len(images) // 10 + 1), random_state=0)[2]
    chunks = np.array_split(np.arange(len(images)), math.ceil(len(images) / MOST_ROWS_FOR_COMPONENTS))
    return np.vstack([(_pooled(images, rows) - centre) @ axes.T for rows in chunks])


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
