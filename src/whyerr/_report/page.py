"""Results as one self-contained page: no script, no request, and every string escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files

from whyerr._core.errors import InputError
from whyerr._core.wording import Numeral, both_ends, count, percent, percent_with_span, printable
from whyerr._report.figures import PHONE_WIDTH, svg
from whyerr._report.result import Result, Run
from whyerr._report.show import WIDTH, Picture, pictures
from whyerr._report.summary import COLOURS, Bars, Block, Code, Sentences, Summary, TextTable

_LIKE_THESE = "The figures speak for new rows like these. They say nothing of another population, or of a changed one."
_FLOOR = "The noise is judged from the best models tried. A pattern that none of them can learn is counted as noise."
_WITH_A_FLOOR = ("comparison", "diagnosis", "excess_risk", "remedies", "sweep")
_LIMITS = {
    "improvement": ("The figures are for new rows like these, and allow only for the choices made in this one run.",),
    "capacity": ("These are bounds for the worst case. The real gap is usually far smaller.",),
    "comparison": (
        _LIKE_THESE,
        "A model that was tuned on these rows is flattered. Only the choice among these models is allowed for.",
    ),
    "decomposition": ("The refits are taken to be independent, and the test rows unseen by all of them.",),
    "diagnosis": (_LIKE_THESE, "The forecast assumes that the learning curve goes on smoothly."),
    "excess_risk": (_LIKE_THESE,),
    "extrapolation": (
        _LIKE_THESE,
        "The forecast assumes that the curve goes on smoothly, with the same model trained in the same way.",
    ),
    "lab_excess_risk": ("The figures are for a simulated problem, whose truth is known.",),
    "remedies": (_LIKE_THESE,),
    "selection": (_LIKE_THESE, "Only these candidates are allowed for. Any others tried on the same rows add luck."),
    "sweep": (_LIKE_THESE, "One setting was varied, with the others held fixed."),
}
# For the kinds whose summaries have no advice of their own.
_NEXT_STEPS = {
    "capacity": "To bound this model's error, certify it, on held-out rows if you have them.",
    "certificate": "Quote the bound with its assumptions. If the model is changed, certify it again on fresh rows.",
    "decomposition": "Work on the largest part that can be reduced: bias needs a more flexible model, and variance a "
    "steadier one or more rows.",
    "extrapolation": "Weigh the gain against the cost of the rows. One more run at a larger size would narrow it.",
    "selection": "Report the corrected score, not the winner's own.",
}

MOST_BYTES = 990_000
LONGEST_SENTENCE, LONGEST_CELL, LONGEST_NAME = 1500, 400, 160
MOST_ITEMS = 60
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_LEFT_OUT = "A picture is left out here, to keep the page under 1 MB."


@dataclass(frozen=True, kw_only=True)
class Story:
    """All strings are plain text. `part` picks the colour beside the headline."""

    title: str
    headline: str
    precautions: tuple[str, ...] = ()
    model: str | None = None
    part: str | None = None
    causes: tuple[Sentences, ...] = ()
    next_steps: tuple[str, ...] = ()
    code: tuple[Code, ...] = ()
    pictures: tuple[Picture, ...] = ()
    numbers: tuple[Block, ...] = ()
    limits: tuple[str, ...] = ()
    record: tuple[tuple[str, str], ...] = ()


def tell(result: Result, summary: Summary) -> Story:
    said: dict[str, list[str]] = {"next_step": [], "limit": []}
    numbers, causes = [], []
    for block in summary.blocks:
        if isinstance(block, Sentences) and block.role in said:
            said[block.role] += block.sentences
        elif isinstance(block, Sentences) and block.role == "cause":
            causes += [block] if block.sentences else []
        elif not isinstance(block, Code):
            numbers.append(block)
    if not said["next_step"] and result.kind in _NEXT_STEPS:
        said["next_step"].append(_NEXT_STEPS[result.kind])
    return Story(
        title=summary.title,
        headline=summary.headline,
        precautions=summary.precautions,
        model=result.run.model if result.run else None,
        part=getattr(result, "verdict", None),
        causes=tuple(causes),
        next_steps=tuple(said["next_step"]),
        code=tuple(block for block in summary.blocks if isinstance(block, Code)),
        pictures=tuple(pictures(result, summary.headline).values()),
        numbers=tuple(numbers),
        limits=(
            *said["limit"],
            *_standing_limits(result),
            *(each for each in result.notes if each not in result.precautions),
        ),
        record=_record(result.run or Run()),
    )


def _standing_limits(result: Result) -> tuple[str, ...]:
    run = result.run or Run()
    judged = getattr(result, "noise", None) and result.kind in _WITH_A_FLOOR
    limits = _LIMITS.get(result.kind, ())
    if judged and "noise" not in dict(run.settings):
        limits += (_FLOOR,)
    if (covered := getattr(result, "plan_covered", 1)) < 1:
        limits = (f"Time ran out after {percent(covered)} of the planned fits.", *limits)
    return limits


def _record(run: Run) -> tuple[tuple[str, str], ...]:
    shape = [count(n, noun) for n, noun in ((run.n_rows, "row"), (run.n_columns, "feature")) if n is not None]
    record = {
        "Target": run.target,
        "Data": " × ".join(shape),
        "Source": run.source,
        "Fingerprint": run.table_digest,
        "Model": run.model,
        "Seed": None if run.seed is None else str(run.seed),
        "Settings": ", ".join(f"{name}={value}" for name, value in run.settings),
        "Versions": ", ".join(f"{name} {version}" for name, version in run.versions),
    }
    return tuple((name, value) for name, value in record.items() if value)


def page(stories: Sequence[Story]) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n<link rel="icon" href="data:,">\n'
        f"<title>{_text(stories[0].title, LONGEST_NAME)}</title>\n"
        f"<style>\nbody {{ margin: 0; background: #fff; }}\n{_style()}</style>\n</head>\n"
        f'<body>\n<main class="whyerr whyerr-page">\n{_body(stories)}</main>\n</body>\n</html>\n'
    )


def fragment(stories: Sequence[Story]) -> str:
    """For a notebook: the style touches nothing else, and MathJax leaves dollar signs alone."""
    return f'<div class="whyerr tex2jax_ignore mathjax_ignore">\n<style>\n{_style()}</style>\n{_body(stories)}</div>\n'


def _style() -> str:
    colours = "".join(f".whyerr .is-{part} {{ --part: {colour}; }}\n" for part, colour in COLOURS.items())
    return files("whyerr._report").joinpath("page.css").read_text(encoding="utf-8") + colours


def _body(stories: Sequence[Story]) -> str:
    """The words come first. Pictures then take the room that is left, in order."""
    texts = [(_opening(stories[0], 1), _contents(stories) + _details(stories[0], 2))]
    texts += [(_opening(story, 2), _details(story, 3)) for story in stories[1:]]
    stand_ins = [[_figure(picture, None) for picture in story.pictures] for story in stories]
    room = MOST_BYTES - sum(len(text.encode()) for group in (*texts, *stand_ins, [_style()]) for text in group)
    if room < 0:
        raise InputError("These results hold too much text for a page of 1 MB. Report fewer at a time.")
    articles = []
    for i, (story, (opening, details), shown) in enumerate(zip(stories, texts, stand_ins, strict=True)):
        for j, picture in enumerate(story.pictures):
            if room > 0 and (room := room - len((drawn := _figure(picture, _image(picture))).encode())) > 0:
                shown[j] = drawn
        articles.append(f'<article id="whyerr-{i}">\n{opening}{"".join(shown)}{details}</article>\n')
    return "".join(articles)


def _opening(story: Story, level: int) -> str:
    name = _text(both_ends(story.model or "", LONGEST_NAME))
    model = f'<p class="model">Model: <code>{name}</code></p>\n' if name else ""
    precautions = "".join(f'<p class="precaution">{_text(each)}</p>\n' for each in story.precautions)
    causes = "".join(f'<section class="cause">\n{_block(each, level + 1)}</section>\n' for each in story.causes)
    steps = _list(story.next_steps) + "".join(_block(each, level + 2) for each in story.code)
    steps = f'<section class="next">\n{_heading("What to do next", level + 1)}{steps}</section>\n'
    return (
        f'<header class="{_colour(story.part)}">\n<p class="title">{_text(story.title, LONGEST_NAME)}</p>\n'
        f'<h{level} class="verdict">{_text(story.headline)}</h{level}>\n{model}{precautions}</header>\n'
        f"{steps if story.next_steps else ''}{causes}"
    )


def _contents(stories: Sequence[Story]) -> str:
    links = "".join(
        f'<li><a href="#whyerr-{i}">{_text(story.title, LONGEST_NAME)}</a><br>'
        f"{_text(story.headline, LONGEST_CELL)}</li>"
        for i, story in enumerate(stories)
        if i
    )
    return f"<nav>\n{_heading('Also on this page', 2)}<ul>{links}</ul>\n</nav>\n" if links else ""


def _details(story: Story, level: int) -> str:
    record = "".join(f"<dt>{_text(name)}</dt><dd>{_text(value)}</dd>\n" for name, value in story.record)
    sections = (
        ("numbers", "The numbers", "".join(_block(block, level + 1) for block in story.numbers)),
        ("limits", "Limits and notes", _list(story.limits)),
        ("record", "To repeat this run", record and f"<dl>\n{record}</dl>\n"),
    )
    return "".join(
        f'<section class="{name}">\n{_heading(title, level)}{body}</section>\n'
        for name, title, body in sections
        if body
    )


def _image(picture: Picture) -> str:
    """As an image, an SVG shares no ids or styles with the page. A phone gets one that was laid out for it."""
    wide, narrow = (base64.b64encode(svg(picture, width).encode()).decode() for width in (WIDTH, PHONE_WIDTH))
    return (
        f'<picture><source media="screen and (max-width: 540px)" srcset="data:image/svg+xml;base64,{narrow}">'
        f'<img alt="{_text(picture.alternative)}" src="data:image/svg+xml;base64,{wide}"></picture>'
    )


def _figure(picture: Picture, image: str | None) -> str:
    if image is None:
        return f'<p class="left-out">{_LEFT_OUT} {_text(picture.alternative)}</p>\n'
    return f"<figure>\n{image}\n<figcaption>{_text(picture.caption)}</figcaption>\n</figure>\n"


def _block(block: Block, level: int) -> str:
    match block:
        case Sentences():
            return _heading(block.title, level) + _list(block.sentences) if block.sentences else ""
        case Bars():
            rows = tuple((bar.label, percent_with_span(bar.share), bar.amount) for bar in block.bars)
            return _table(TextTable(block.title, ("", "share", "amount"), rows), [bar.part for bar in block.bars])
        case TextTable():
            return _table(block)
        case Code():
            caption, lines = _text(block.title, LONGEST_CELL), "\n".join(map(_text, block.lines))
            return f"<table><caption>{caption}</caption><tr><td><pre><code>{lines}</code></pre></td></tr></table>\n"


def _table(table: TextTable, parts: Sequence[str] = ()) -> str:
    rows = table.rows[:MOST_ITEMS]
    if not rows:
        return ""
    caption = f"<caption>{_text(table.title, LONGEST_CELL)}</caption>"
    kept = [j for j in range(len(table.header)) if j == 0 or any(row[j] for row in rows)]
    # Figures line up on the right, and words on the left.
    kinds = {j: "figure" if j and any(isinstance(row[j], Numeral) for row in rows) else "words" for j in kept}
    names = {j: _text(table.header[j], LONGEST_NAME) for j in kept}
    head = "".join(f'<th scope="col" class="{kinds[j]}">{names[j]}</th>' if names[j] else "<td></td>" for j in kept)
    lines = ""
    for i, row in enumerate(rows):
        swatch = f'<span class="swatch {_colour(parts[i])}"></span>' if parts else ""
        cells = "".join(f'<td class="{kinds[j]}" data-name="{names[j]}">{_cell(row[j])}</td>' for j in kept[1:])
        lines += f'<tr><th scope="row">{swatch}{_text(row[0], LONGEST_NAME)}</th>{cells}</tr>\n'
    head = f"<thead><tr>{head}</tr></thead>" if any(table.header) else ""
    size = "wide" if len(kept) > 3 else "slim"
    if sum(any(getattr(row[j], "interval", "") for row in rows) for j in kept) == 1:
        size += " roomy"
    return f'<table class="{size}">{caption}{head}<tbody>\n{lines}</tbody></table>\n{_more(len(table.rows))}'


def _cell(cell: str) -> str:
    if not isinstance(cell, Numeral):
        return _text(cell, LONGEST_CELL)
    return f"<b>{_text(cell.value)}</b>" + (f" <small>{_text(cell.interval)}</small>" if cell.interval else "")


def _list(sentences: Sequence[str]) -> str:
    items = (f"<li>{_text(sentence)}</li>\n" for sentence in sentences[:MOST_ITEMS])
    return f"<ul>\n{''.join(items)}</ul>\n{_more(len(sentences))}" if sentences else ""


def _more(total: int) -> str:
    return (
        f'<p class="left-out">And {total - MOST_ITEMS:,} more, in the saved result.</p>\n' if total > MOST_ITEMS else ""
    )


def _heading(title: str, level: int) -> str:
    return f'<h{level} class="heading">{_text(title, LONGEST_CELL)}</h{level}>\n'


def _colour(part: str | None) -> str:
    return f"is-{part}" if part in COLOURS else "is-unclear"


def _text(words: str, longest: int = LONGEST_SENTENCE) -> str:
    return escape(printable(words if len(words) <= longest else words[: longest - 1] + "…"))
