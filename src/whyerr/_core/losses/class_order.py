"""The order in which a table of costs lists the classes."""

import numpy as np

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError


def sorted_classes(classes: Array) -> Array:
    try:
        return np.sort(classes)
    except TypeError as error:
        raise InputError("The labels mix text and numbers, so costs have no order. Spell them one way.") from error
