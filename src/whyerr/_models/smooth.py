"""The built-in model `smooth`: a smoothing spline whose order suits the number of features."""

from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._math.penalties import dense, line, symbol
from whyerr._math.penalties.radial import polyharmonic_constant
from whyerr._math.penalties.tuning import Merged
from whyerr._models.features import TableFeatures
from whyerr._models.penalty import PenaltyRegressor

MOST_FEATURES = 5


def require_few_features(n_features: int) -> None:
    if n_features > MOST_FEATURES:
        raise InputError(
            f"The model 'smooth' takes up to {MOST_FEATURES} numeric features, and this table gives {n_features:,} "
            "(a category or a date can give several). Drop columns or choose another model."
        )


class FilledFeatures(TableFeatures):
    """Fills missing values without adding indicators, so that the dimension does not depend on the rows."""

    def _fit_numbers(self, numbers: Floats) -> None:
        super()._fit_numbers(numbers)
        self.gappy_ = self.gappy_[:0]


class SmoothRegressor(PenaltyRegressor):
    """By default penalises second derivatives in up to three dimensions, and third derivatives in four or five.

    The coefficient gives the kernel the cubic spline's factor of 1/12, so that one alpha is moderate in any dimension.
    """

    def _penalty(self, dim: int) -> symbol.Penalty:
        require_few_features(dim)
        if self.coefficients is not None:
            return super()._penalty(dim)
        order = max(2, symbol.lowest_order(dim))
        return (0.0,) * order + (12 * abs(polyharmonic_constant(order, dim)),)

    def _design(self, penalty: symbol.Penalty, rows: Merged) -> line.Line | dense.Cloud:
        if rows.X.shape[1] == 1 and len(rows.X) >= symbol.free_orders(penalty):
            return super()._design(penalty, rows)
        # A column with two values is its own square, and a subsample can make any column constant.
        return dense.Cloud(penalty, rows.X, rows.weights, drop_unfixed=True)
