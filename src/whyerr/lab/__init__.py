"""Problems whose truth is known, so that every kind of error can be computed instead of estimated."""

from whyerr.lab._decompose import decompose, decompose_smoother
from whyerr.lab._excess_risk import excess_risk, nested_errors
from whyerr.lab._polynomial import Polynomial
from whyerr.lab._problems import Problem, friedman, linear, sine, wine, xor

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
