"""What a loss must offer."""

from typing import Literal, Protocol, get_args, runtime_checkable

from whyerr._core.arrays import Array, Floats

Output = Literal["value", "label", "proba", "score"]
OUTPUTS = get_args(Output)


@runtime_checkable
class Loss(Protocol):
    """A loss for each row, and the way to average predictions under it.

    `output` says what is asked of the model. Classes are always positions 0..K−1, in `y` and in predictions.

        output    y             predictions, with or without a leading axis of R refits
        "value"   n numbers     [R ×] n numbers
        "label"   n positions   [R ×] n positions
        "proba"   n positions   [R ×] n × K probabilities
        "score"   n of 0 or 1   [R ×] n scores, positive for class 1

    A loss may also have `best(truth)`, which `decompose(truth=)` needs: the prediction with the least expected loss,
    from the true values (n) or the true class probabilities (n × K).
    """

    name: str
    output: Output

    def check(self, y: Array) -> None:
        """Raise `InputError` if the loss is not defined for these targets."""

    def __call__(self, y: Array, predictions: Array) -> Floats:
        """The loss of each row: [R ×] n."""

    def centroid(self, predictions: Array) -> Array:
        """The average model: one prediction for each row, from the R along the leading axis."""
