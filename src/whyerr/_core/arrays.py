"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def renumber(codes: Array) -> Indices:
    """Codes from 0, in the order of the sorted values."""
    return np.unique(codes, return_inverse=True)[1]
