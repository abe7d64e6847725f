"""Problems whose truth is known, so that every kind of error can be computed instead of estimated."""

from whyerr._models.polynomial import Polynomial
from whyerr.lab._decompose import decompose
from whyerr.lab._excess_risk import excess_risk
from whyerr.lab._nested import nested_errors
from whyerr.lab._problem import Problem
from whyerr.lab._problems import friedman, linear, sine, wine, xor
from whyerr.lab._smoothers import decompose_smoother

__all__ = [
    "Polynomial",
    "Problem",
    "decompose",
    "decompose_smoother",
    "excess_risk",
    "friedman",
    "linear",
    "nested_errors",
    "sine",
    "wine",
    "xor",
]
