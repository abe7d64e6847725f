import dataclasses
import itertools

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import whyerr
from whyerr._compare import plots
from whyerr._report import figures
from whyerr._report.figures import ShortNumbers
from whyerr._report.result import KINDS
from whyerr._report.show import WIDTH, pictures
from whyerr._report.summary import COLOURS

pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "error:constrained_layout")
AMOUNTS = {"value", "low", "high", "variance", "bound", "observed", "baseline", "naive", "scores", "target_error"}


def texts(ax):
    shown = [ax._left_title, ax.xaxis.label, ax.yaxis.label, *(ax.get_legend().texts if ax.get_legend() else ())]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = sorted(axis.get_view_interval())
        ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
        shown += [axis.offsetText, *(label for place, label in ticks if low <= place <= high)]
    return [text for text in shown if text.get_text()]


def faults(figure):
    """Texts that leave the figure or overlap. The boxes of slanted ticks overlap even where their letters do not."""
    FigureCanvasAgg(figure).draw()
    boxes = [(text, text.get_window_extent().padded(-0.5)) for ax in figure.axes for text in texts(ax)]
    outside = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
    pairs = itertools.combinations(boxes, 2)
    return outside + [
        (a, b)
        for (a, one), (b, other) in pairs
        if one.overlaps(other) and not (a.get_rotation() % 90 and b.get_rotation() % 90)
    ]


def scaled(data, factor, key=None):
    if isinstance(data, dict):
        return {name: each if name == "shares" else scaled(each, factor, name) for name, each in data.items()}
    if isinstance(data, list):
        return [scaled(each, factor, key) for each in data]
    return data * factor if key in AMOUNTS and isinstance(data, float) else data


def test_a_collision_would_be_seen():
    ax = Figure(layout="constrained").subplots()
    ax.set_xticks([0.5, 0.51], ["one", "other"])
    assert len(faults(ax.figure)) == 1


@pytest.mark.parametrize(("factor", "width"), [(0, WIDTH), (1e-34, figures.PHONE_WIDTH), (1e9, figures.PHONE_WIDTH)])
@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"capacity"}))
@pytest.mark.long
def test_text_never_collides_at_any_scale(edited, kind, factor, width):
    def change(data):
        data.update(scaled(data, factor) | ({"finding": "nothing"} if kind == "remedies" else {}))

    for picture in pictures(whyerr.load(edited(kind, change)), "").values():
        assert not faults(figures.for_page(picture, width))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.long
def test_long_and_hostile_names_stay_text_and_fit(renamed, hostile, kind):
    result = renamed(kind, hostile + "W" * 80)
    assert "\x1b" not in str(result)
    for picture in pictures(result, "").values():
        figure = figures.for_page(picture, figures.PHONE_WIDTH)
        assert not faults(figure)
        assert not any(text.get_parse_math() for text in texts(figure.axes[0]) if "$" in text.get_text())


@pytest.mark.parametrize(("least", "peak"), [(1e-30, 1e12), (1, 1e3)])
def test_a_sweep_of_many_values_over_many_decades_fits(saved, least, peak):
    errors = tuple(whyerr.Estimate(each, each / 2, each * 2) for each in np.geomspace(least, peak, 90))
    columns = dict.fromkeys(("error", "bias", "variance", "train_error", "gap"), errors)
    result = dataclasses.replace(saved("sweep"), values=tuple(np.geomspace(1e-7, 1e7, 90).tolist()), **columns)
    assert not faults(figures.for_page(pictures(result, "")["sweep"], figures.PHONE_WIDTH))


def test_a_comparison_of_many_models_with_long_names_fits(saved):
    story = plots.story_of({(str(i), f"Pipeline(steps=[{'w' * 50}])"): saved("diagnosis") for i in range(8)})
    for picture in story.pictures:
        assert not faults(figures.for_page(picture, figures.PHONE_WIDTH))


def test_without_axes_a_diagnosis_draws_every_view_and_returns_the_curve(saved, renamed):
    ax = renamed("diagnosis", "a long name " * 9).plot()
    assert (len(ax.figure.axes), ax.get_xlabel()) == (3, "training rows")
    assert not faults(ax.figure)
    assert ax.get_position().width > 0.7
    assert len(saved("diagnosis").plot(view="split").figure.axes) == 1
    pyplot.close("all")


def test_the_split_draws_the_parts_end_to_end_in_their_colours(saved):
    result, ax = saved("diagnosis"), Figure().subplots()
    assert result.plot(ax, view="split") is ax
    for bar, part in zip(ax.patches, ("noise", "bias", "variance") * 2, strict=True):
        assert bar.get_width() == pytest.approx(getattr(result, part).value)
        assert to_hex(bar.get_facecolor()).upper() == COLOURS[part]
    assert ax.patches[2].get_x() + ax.patches[2].get_width() == pytest.approx(result.error.value)
    assert list(ax.lines[1].get_xdata()) == [result.error.low, result.error.high]


def test_the_curve_draws_what_the_result_holds_and_dashes_the_forecast(saved):
    result = saved("diagnosis")
    lines = {line.get_label(): line for line in result.plot(Figure().subplots()).lines}
    assert list(lines["measured error"].get_ydata()) == [point.error.value for point in result.curve]
    assert list(lines["training error"].get_ydata()) == [point.train_error.value for point in result.curve]
    sizes, errors = lines["forecast"].get_data()
    assert np.allclose(errors[1:], [result.forecast(size).value for size in sizes[1:]])
    assert lines["forecast"].get_linestyle() == "--"
    assert (lines["noise floor"].get_ydata()[0], lines["target, 3,500"].get_ydata()[0]) == (result.noise.value, 3500)


def test_negative_variance_is_a_deduction_and_a_peak_does_not_flatten_the_curve(edited):
    def change(data):
        data["variance"] = {"value": -300.0, "low": -400.0, "high": 0.0}
        data["curve"][0] |= {"error": {"value": 1e9, "low": 1e8, "high": "inf"}, "variance": None, "trusted": False}
        for point in data["fitted_curve"]:
            point["variance"] = -300.0

    result = whyerr.load(edited("diagnosis", change))
    bar = result.plot(Figure().subplots(), view="split").patches[2]
    assert bar.get_hatch()
    assert bar.get_width() == pytest.approx(-300)
    ax = result.plot(Figure(layout="constrained").subplots())
    assert {"negative variance", "off the scale, up to 1.00e+09"} <= {text.get_text() for text in texts(ax)}
    assert ax.get_ylim()[1] < 10 * result.error.value
    assert not faults(ax.figure)


def test_a_score_without_parts_draws_none(saved):
    result = dataclasses.replace(saved("diagnosis"), noise=None, bias=None, variance=None, shares=None, segments=())
    assert "noise" not in " ".join(text.get_text() for text in texts(result.plot(Figure().subplots())))
    assert len(result.plot(Figure().subplots(), view="split").patches) == 1


def test_bad_requests_are_explained_and_leave_no_figure(saved):
    result, before = dataclasses.replace(saved("diagnosis"), segments=()), pyplot.get_fignums()
    for options, words in (({"view": "curv"}, "mean 'curve'"), ({"view": "segments"}, "by="), ({"ax": 1}, "Axes")):
        with pytest.raises(whyerr.InputError, match=words):
            result.plot(**options)
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([-1e-17, 0.1, 0.30000000000000004], "0 0.1 0.3"),
        ([0, 125e3, 2.5e6], "0 125k 2.5M"),
        ([0, 2.5e-30], "0 2.5e−30"),
        ([1000.25, 1000.5], "1,000.25 1,000.5"),
    ],
)
def test_ticks_are_short_and_exact(values, labels):
    assert ShortNumbers().format_ticks(values) == labels.split()
