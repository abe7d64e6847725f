"""The tables of docs/method.md that are generated from the terms and their constants."""

import re
from pathlib import Path

from whyerr._diagnose.inference.terms import FIGURES, MEASURES

METHOD = Path(__file__).resolve().parents[2] / "docs" / "method.md"
GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
SIDES = {"both": "", "below": "Below: ", "above": "Above: "}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def listed(weights):
    return "; ".join(f"{weight:g} {term}".removesuffix(" 1").replace("-", "−") for term, weight in weights.items())


def with_tables(text, constants):
    def row(name, figure):
        spread = [side + listed(constants[name][part]) for part, side in SIDES.items() if part in constants[name]]
        return figure.title + ", in logs" * figure.in_logs, listed(constants[name]["centre"]), ". ".join(spread)

    ranges = {name: f"{each.low:g} to {each.high:g}".replace("-", "−") for name, each in MEASURES.items()}
    others = [(name, listed(part)) for name, own in constants.items() if name not in FIGURES for part in own.values()]
    tables = {
        "terms": table(
            ["Figure", "β and its term t", "α and its term s"],
            [*(row(*each) for each in FIGURES.items()), *((name.capitalize(), text, "") for name, text in others)],
        ),
        "measures": table(
            ["Measure", "Meaning", "Clipped to"],
            [(name, each.meaning, ranges[name]) for name, each in MEASURES.items() if name != "1"],
        ),
    }
    return GENERATED.sub(lambda found: f"{found[1]}\n{tables[found[2]]}\n{found[3]}", text)
