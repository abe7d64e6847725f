"""Numbers and users' text, as they appear in sentences."""

import math
import unicodedata

from whyerr._core.estimate import Estimate

WORTH_MORE_ROWS = 0.05  # of the error, for four times the rows


def number(value: float, digits: int = 3) -> str:
    """A figure to `digits` significant digits, in plain notation wherever that is short."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "infinite" if value > 0 else "-infinite"
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    exponent = math.floor(math.log10(abs(rounded)))
    if not -5 < exponent < 9:
        return f"{value:.{digits - 1}e}"
    return f"{rounded:,.{max(digits - 1 - exponent, 0)}f}"


def percent(share: float, decimals: int = 0) -> str:
    return f"{share:z.{decimals}%}"


def span(estimate: Estimate) -> str:
    return f"{number(estimate.low)} to {number(estimate.high)}"


def with_span(estimate: Estimate) -> str:
    return f"{number(estimate.value)} ({span(estimate)})"


def percent_with_span(share: Estimate) -> str:
    return f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"


def more_rows(twice: Estimate, fourfold: Estimate, unit: str = "rows") -> str:
    """What these gains mean. More rows are written off only if the whole interval allows little."""
    if fourfold.high < WORTH_MORE_ROWS:
        most = percent(max(fourfold.high, 0.01))
        return f"More {unit} are unlikely to help: four times as many would cut the error by at most {most}."
    if fourfold.value < 0.01:
        most = percent(fourfold.high)
        return f"The curve shows no gain from more {unit} yet, but four times as many could cut the error by {most}."
    return (
        f"Twice the {unit} should cut the error by {percent_with_span(twice)}, and four times by "
        f"{percent_with_span(fourfold)}."
    )


def count(n: int, noun: str, plural: str | None = None) -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def printable(text: str) -> str:
    """Spell out control and direction-changing characters, so that users' text cannot steer a display."""
    return "".join(ascii(char)[1:-1] if _steers(char) else char for char in text)


def _steers(char: str) -> bool:
    reorders = unicodedata.bidirectional(char) in ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
    return reorders or unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in "\ufffe\uffff"


def score_figure(value: float, like: Estimate) -> str:
    """With two decimals, or as many more as the interval of `like` needs: 0.998 is not 1.00."""
    if abs(like.value) >= 10:
        return number(value)
    return f"{value:.{min(max(math.ceil(-math.log10((like.high - like.low) / 3 or 0.01)), 2), 6)}f}"


def score_with_span(score: Estimate, like: Estimate | None = None) -> str:
    value, low, high = (score_figure(end, like or score) for end in (score.value, score.low, score.high))
    return f"{value} ({low} to {high})"
