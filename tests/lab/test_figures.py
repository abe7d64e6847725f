"""The commands, and the claims that the figures' titles make."""

import pandas as pd
import pytest
from click.testing import CliRunner

from whyerr._cli.main import main
from whyerr.lab import _figures
from whyerr.lab._figures import FIGURES, style

pytestmark = pytest.mark.long


def run(*words):
    return CliRunner().invoke(main, ["lab", *map(str, words)])


def falls(values):
    return values.is_monotonic_decreasing


def is_typical(risks, lower, upper):
    """Near the middle half of the samples at every order, and close to the Bayes risk at the best order."""
    reach = (upper.values - lower.values) / 2
    return risks.between(lower.values - reach, upper.values + reach).all() and 0.2396 < risks.min() < 0.25


def descends_twice(risks):
    first_minimum = risks.iloc[:30].min()
    return risks.iloc[-1] < first_minimum < 0.8 * min(risks.iloc[0], risks.iloc[29])


CLAIMS = {
    "training-loss": lambda at: falls(at("A", "training loss")),
    "overfitting": lambda at: at("A", "true risk").iloc[-1] > 1000 * at("A", "true risk").iloc[1],
    "restricted-class": lambda at: is_typical(at("A", "true risk"), at("A", "lower"), at("A", "upper")),
    "approximation-diagram": lambda at: round(at("A", "approximation").item(), 8) == 0.00093322,
    "approximation-gap": lambda at: round(at("A", "best").item() - at("A", "Bayes").item(), 8) == 0.00093322,
    "estimation-diagram": lambda at: 0.004 < at("A", "estimation").item() < 0.006,
    "estimation-gap": lambda at: at("A", "one growing").min() > at("A", "best").item(),
    "loss-slice": lambda at: at("A", "training loss").min() == pytest.approx(at("A", "minimum").item()),
    "descent-path": lambda at: falls(at("A", "iterates")) and falls(at("C", "raw")),
    "optimization-diagram": lambda at: at("A", "optimization").item() > 0,
    "optimization-gap": lambda at: at("B", "opt").iloc[0] > 10 * abs(at("B", "opt").iloc[-1]),
    "two-decompositions": lambda at: (
        at("A", "").sum() == pytest.approx(sum(at("B", part).item() for part in ("noise", "bias", "variance")))
    ),
    "trade-off": lambda at: 2 < at("D", "risk").argmin() < 8,
    "learning-curves": lambda at: at("A", "true").min() > at("A", "target").item() > at("B", "true").min(),
    "double-descent": lambda at: (
        descends_twice(at("A", "risk, closed")) and at("A", "risk, sim").iloc[-1] < at("A", "risk, sim").iloc[:-6].min()
    ),
    "bias-limit": lambda at: (
        at("A", "squared bias").iloc[0] > 10 * at("A", "approx").item()
        and at("A", "squared bias").iloc[-1] == pytest.approx(at("A", "approx").item(), rel=0.05)
    ),
    "trade-off-losses": lambda at: (
        all(2 < at(panel, "risk").argmin() < 8 for panel in "AB") and at("C", "variance").min() < 0
    ),
    "bagging-boosting": lambda at: falls(at("A", "variance")) and falls(-at("B", "variance")),
    "uniform-bound": lambda at: at("A", "real gap").max() < at("A", "Hoeffding").max(),
    "xor-pruning": lambda at: at("C", "true").item() < at("B", "true").item() < at("A", "true").item(),
    "mean-to-gaussian": lambda at: round(at("D", "Gaussian").iloc[1], 4) == 0.0421,
    "penalty-kernels": lambda at: all(at(panel, "kernel").max() == pytest.approx(1) for panel in "CHM"),
}


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_shows_what_it_claims(name, tmp_path, monkeypatch):
    # A few fits for each point are enough for these claims; the benchmark draws the figures in full.
    keys = style.fresh_keys
    monkeypatch.setattr(style, "fresh_keys", lambda truth, n, n_fits: keys(truth, n, max(n_fits // 10, 4)))
    monkeypatch.setitem(_figures.STYLE, "savefig.dpi", 40)
    assert run("figures", "--out", tmp_path, "--only", name).exit_code == 0
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(tmp_path / f"{name}.csv")
    assert table.value.notna().all()
    assert CLAIMS[name](lambda panel, series: table.value[(table.panel == panel) & table.series.str.startswith(series)])


def test_list_names_every_figure():
    assert [line.split()[0] for line in run("list").output.splitlines()] == list(FIGURES)


def test_a_seed_fixes_the_files(tmp_path):
    for folder, seed in (("a/b", 0), ("c", 0), ("d", 1)):
        run("figures", "--out", tmp_path / folder, "--only", "loss-slice", "--format", "svg", "--seed", seed)
    first, again, other = ((tmp_path / folder / "loss-slice.svg").read_text() for folder in ("a/b", "c", "d"))
    assert first == again != other


def test_bad_requests_are_refused_before_any_work(tmp_path):
    result = run("figures", "--out", tmp_path / "new", "--only", "loss-slice,overfiting")
    assert result.exit_code == 2
    assert "Did you mean 'overfitting'" in result.output
    assert not (tmp_path / "new").exists()
    (tmp_path / "file").touch()
    result = run("figures", "--out", tmp_path / "file")
    assert result.exit_code == 2
    assert "Cannot make the folder" in result.output
