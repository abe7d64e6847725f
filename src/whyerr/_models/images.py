"""Images, and any other rows of several dimensions, as a bounded number of columns."""

import math
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from whyerr._core.arrays import Array, Floats

MOST_CELLS_KEPT = 256
MOST_CELLS_POOLED = 3072
MOST_COMPONENTS = 48
MOST_ROWS_FOR_COMPONENTS = 2000
_CHUNK_CELLS = 4_000_000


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
