"""What the test rows do not show of a cross-validated error's variance.

Every row also trains the models that other rows test. That adds nothing for a model that ignores its sample, and more
the larger its variance term is. Every analysis takes the effect from here.
"""

from whyerr._math.constants import CONSTANTS

UNKNOWN_VARIANCE_SHARE = 0.3  # for a score that has no variance term


def added_variance(row_variance: float, variance_share: float | None, strength: float | None = None) -> float:
    """To the variance of one model's error over rows: that variance × `strength` × the variance term's share."""
    share = UNKNOWN_VARIANCE_SHARE if variance_share is None else min(max(variance_share, 0), 1)
    return (
        row_variance
        * share
        * (CONSTANTS["hidden variance"]["centre"]["fold dependence"] if strength is None else strength)
    )


def added_to_difference(row_variance: float, added: float) -> float:
    """To the variance of a difference between two errors, where `added` is the sum of what each gets by itself.

    It is the harmonic sum of the two. So it is `added` where that is small beside the difference's own variance, as
    when the models differ in bias, and it never more than doubles that variance.
    """
    return 1 / (1 / row_variance + 1 / added) if row_variance and added else 0.0
