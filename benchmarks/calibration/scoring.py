"""How close the answers come to the truth. Misses and widths are in points: hundredths of the error."""

import numpy as np
from scipy.optimize import nnls

from calibration.regress import SLACK
from whyerr._diagnose.extrapolate import extend
from whyerr._diagnose.inference.assessment import PARTS, Answer, around
from whyerr._diagnose.inference.forecast import FOURFOLD
from whyerr._diagnose.inference.posterior import draw_posterior, verdict_of

WIDEST = 2  # times the error, so that one rightly vast interval does not swamp a mean width


def clear_verdict(case):
    """None where the truth is too close to call. On a real table only a large bias can be certain."""
    variance = case.share("variance")
    if "noise" not in case.truth:
        return "bias" if "best" in case.truth and 1 - variance - case.share("best") >= max(2 * variance, 0.2) else None
    bias = max(1 - variance - case.share("noise"), 0)
    if bias + variance <= 0.07:
        return "noise"
    clear = bias + variance >= 0.25 and max(bias, variance) >= 2 * min(bias, variance)
    return ("bias" if bias > variance else "variance") if clear else None


def power_law(sizes, errors, now, later):
    """The usual peer: error(later) / error(now) on the best curve a + b n^−c with a and b at least zero."""
    fits = []
    for power in np.geomspace(0.02, 2, 25):
        (limit, height), miss = nnls(np.column_stack([np.ones(len(sizes)), (sizes / now) ** -power]), errors)
        fits.append((miss, (limit + height * (later / now) ** -power) / (limit + height + 1e-12)))
    return min(fits)[1]


def marks(case, constants):
    posterior = draw_posterior(case.record, np.random.default_rng(0), constants=constants)
    answer, ratios = Answer(case.record, posterior, None), posterior.ahead[:, FOURFOLD]
    error, verdict, scale = answer.error(0.95), verdict_of(posterior), case.truth["error"]
    found = {"error": error, **answer.parts(0.95)}
    found["later"] = around(error.value * np.median(ratios), ratios * posterior.error, 0.95)
    truth = {name: case.share(name) for name in found if name in case.truth}
    if "noise" in truth:
        truth["bias"] = max(1 - truth["noise"] - truth["variance"], 0)
    miss = {name: abs(found[name].value / error.value - share) for name, share in truth.items()}
    scores = {"forecast miss": miss["later"], "variance miss": miss["variance"]}
    sizes, errors = np.array([(rung.train_fraction, rung.error) for rung in case.record.rungs]).T
    scores["forecast miss, power law"] = abs(power_law(sizes, errors, 1, 4) - truth["later"])
    if "noise" in truth:
        scores["split miss"] = sum(miss[part] for part in PARTS) / 2
    elif "best" in case.truth:
        best = min(case.share("best"), case.share("later"))
        scores["false noise"] = max(found["noise"].value / error.value - best, 0)
        scores["noise refuted"] = found["noise"].low / scale > best + 2 * SLACK
        if not 0.75 < best < 0.9:
            scores["false give-up" if best <= 0.75 else "plateau seen"] = verdict == "noise"
    scores["unclear"] = verdict == "unclear"
    if right := clear_verdict(case):
        scores |= {"verdict right": verdict == right, "verdict wrong": verdict not in (right, "unclear")}
    ends = {name: (each.low / scale, each.high / scale) for name, each in found.items()}
    ends["gain"], truth["gain"] = np.quantile(1 - ratios, [0.025, 0.975]), 1 - truth["later"]
    for name, (low, high) in ends.items():
        scores[f"width of {name}"] = min(high - low, WIDEST)
        if name in truth:
            scores[f"coverage of {name}"] = low - SLACK <= truth[name] <= high + SLACK
    return {name: 100 * float(value) for name, value in scores.items()}


def curve_marks(curve, constants):
    ratios, scores = (
        np.exp(extend(curve.sizes, list(curve.errors[:, None]), curve.train_errors, 0.95, constants).ratios),
        {},
    )
    for doublings, truth in curve.ratios.items():
        low, value, high = ratios[:, doublings * FOURFOLD // 2]
        figures = {"miss": abs(value - truth), "coverage": low <= truth <= high, "width": high - low}
        scores |= {f"{name} at {2**doublings}×": 100 * float(each) for name, each in figures.items()}
    peer = power_law(curve.sizes, curve.errors, curve.sizes[-1], 4 * curve.sizes[-1])
    return scores | {"miss at 4×, power law": 100 * abs(peer - curve.ratios[2])}
