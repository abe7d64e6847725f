"""Numbers and users' text, as they appear in sentences, and the text that is kept out of what users save."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Self

from whyerr._core.estimate import Estimate

WORTH_MORE_ROWS = 0.05  # of the error, for four times the rows

MOST_LISTED = 8
LONGEST_QUOTED = 40

WITHHELD = "(withheld)"
BOOKKEEPING = "whyerr_"  # starts the names of the columns that `acquire` puts beside the rows to label
_SECRET = re.compile(
    r"\w*(key|token|secret|password|passwd|passphrase|credential)|secrets|credentials|creds|pass|pwd?|pin|auth|"
    r"authorization|bearer|cookie|session|signature|salt|dsn|login|user|username|account"
)


_MEANINGS = {
    "id": "id ids uuid guid key code no nr num number idx index serial rownames rowname unnamed mrn",
    "counter": "id index idx rownames rowname",
    "subject": "subject subj patient participant person individual respondent user customer client household family "
    "student pupil child employee member player speaker animal donor pid uid sid",
    "time": "t ts time timestamp datetime date day days week weeks month months quarter year yr period step tick epoch",
    # Dates and counts that describe a row, and do not say when it was seen.
    "attribute": "age birth born dob hire hired built build founded opened since duration tenure experience of",
    "kind": "category cat type kind class level grade hour hr minute weekday count amount price size rating score",
}


class Numeral(str):
    """A figure as text. A page sets its `value` and its `interval` in type of their own, and lines them up."""

    value: str
    interval: str

    def __new__(cls, value: str, *ends: str) -> Self:
        interval = "({} to {})".format(*ends) if ends else ""
        made = super().__new__(cls, f"{value} {interval}" if ends else value)
        made.value, made.interval = value, interval
        return made


def whole(n: int) -> str:
    return Numeral(f"{n:,}")


def number(value: float, digits: int = 3) -> str:
    """A figure to `digits` significant digits, in plain notation wherever that is short."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "infinite" if value > 0 else "-infinite"
    if value == 0:
        return Numeral("0")
    rounded = float(f"{value:.{digits}g}")
    exponent = math.floor(math.log10(abs(rounded)))
    if not -5 < exponent < 9:
        return Numeral(f"{value:.{digits - 1}e}")
    return Numeral(f"{rounded:,.{max(digits - 1 - exponent, 0)}f}")


def percent(share: float, decimals: int = 0) -> str:
    return Numeral(f"{share:z.{decimals}%}")


def span(estimate: Estimate) -> str:
    return f"{number(estimate.low)} to {number(estimate.high)}"


def with_span(estimate: Estimate, digits: int = 3) -> str:
    return Numeral(*(number(each, digits) for each in (estimate.value, estimate.low, estimate.high)))


def percent_with_span(share: Estimate) -> str:
    if share.low >= 0.9995:
        return "over 99.9%"
    decimals = int(0.995 <= share.value < 1)  # "100%" would say that nothing is left.
    return Numeral(*(percent(each, decimals) for each in (share.value, share.low, share.high)))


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


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def listing(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def both_ends(text: str, longest: int) -> str:
    """Cut in the middle, since a pipeline's description ends with its model."""
    return text if len(text) <= longest else f"{text[: (longest - 1) // 2]}…{text[-(longest // 2) :]}"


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
    width = like.high - like.low if like.high - like.low > 1e-9 else 0.03
    return Numeral(f"{value:.{min(max(math.ceil(-math.log10(width / 3)), 2), 6)}f}")


def score_with_span(score: Estimate, like: Estimate | None = None) -> str:
    return Numeral(*(score_figure(end, like or score) for end in (score.value, score.low, score.high)))


class Private(str):
    """Text that quotes the user's data or settings. A saved page or JSON file holds `shared` in its place.

    Formatting gives a plain string, so a sentence is covered only if the same result also holds the `Private` that it
    quotes. Otherwise build the sentence with `joined`.
    """

    shared: str

    def __new__(cls, text: str, shared: str = WITHHELD) -> Self:
        made = super().__new__(cls, text)
        made.shared = shared
        return made


def shared(text: str) -> str:
    return text.shared if isinstance(text, Private) else text


def either(text: str, public: str) -> str:
    """`text`, to be saved as `public`."""
    return text if text == public else Private(text, public)


def joined(*parts: str, by: str = "") -> str:
    return either(by.join(parts), by.join(map(shared, parts)))


def quoted(cell: str) -> str:
    return Private(repr(cell if len(cell) <= LONGEST_QUOTED else cell[:LONGEST_QUOTED] + "..."))


def listed(items: Sequence[object]) -> str:
    shown = joined(*(each if isinstance(each, str) else str(each) for each in items[:MOST_LISTED]), by=", ")
    return joined(shown, f" and {len(items) - MOST_LISTED:,} more") if len(items) > MOST_LISTED else shown


def rows_named(numbers: Sequence[int]) -> str:
    return f"row {numbers[0]}" if len(numbers) == 1 else f"{count(len(numbers), 'row')} ({listed(numbers)})"


def numbered(labels: list[str]) -> list[str]:
    """For a table or a plot, where withheld labels must still differ."""
    return [
        Private(label, f"(withheld {place})") if shared(label) == WITHHELD else label
        for place, label in enumerate(labels, 1)
    ]


def edited(text: str, edit: Callable[[str], str]) -> str:
    return either(edit(text), edit(shared(text)))


def failure_text(error: object) -> str:
    return joined(failure_kind(error), foreign_message(str(error).strip()))


def failure_kind(error: object) -> str:
    name = type(error).__name__
    return name if name.endswith(("Error", "Exception", "Warning")) else f"{name} Exception"


def foreign_message(message: str) -> str:
    """To follow its kind. Another program's message may quote a cell or a key, so it is not saved."""
    return Private(f": {message}" if message else "", ", whose message is not saved")


def message_of(error: BaseException) -> str:
    """Like `str`, which would lose what is `Private` in one of whyerr's own errors."""
    return error.args[0] if error.args and isinstance(error.args[0], Private) else str(error)


def shortened(reason: str, longest: int) -> str:
    """Its first line."""
    line = edited(reason, lambda text: " ".join(text.partition("\n")[0].split()).rstrip("."))
    return edited(line, lambda text: text if len(text) <= longest else text[:longest] + "…")


def with_reason(sentence: str, reason: str) -> str:
    return joined(sentence, " ", as_clause(reason), ".")


def as_clause(message: str) -> str:
    """Another program's message, without its full stop."""
    return edited(message, lambda text: text.strip().rstrip("."))


def words_of(name: str) -> list[str]:
    """Of a column's or a setting's name, in lower case, however they were joined."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_named(name: str, meaning: str) -> bool:
    """Whether a word of a column's name, as in patient_id, PatientID or patientid, has this meaning."""
    words = [part for word in words_of(name) for part in re.split(r"(?<=\w{4})(id)$", word) if part]
    if meaning == "subject":  # Not patient_age.
        words = [word for word in words if word not in [*_MEANINGS["id"].split(), "name"]][-1:]
    return any(word in _MEANINGS[meaning].split() for word in words)


def names_a_secret(name: str) -> bool:
    return any(_SECRET.fullmatch(word) for word in words_of(name))
