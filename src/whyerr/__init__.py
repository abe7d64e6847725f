"""Why does my model err, and what should I do about it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whyerr import _moved

if TYPE_CHECKING:
    from whyerr import bounds as bounds
    from whyerr import compat as compat
    from whyerr import cumulants as cumulants
    from whyerr import kernels as kernels
    from whyerr import lab as lab
    from whyerr._acquire.acquire import acquire as acquire
    from whyerr._changes.corrected import CorrectedClassifier as CorrectedClassifier
    from whyerr._changes.corrected import CorrectedRegressor as CorrectedRegressor
    from whyerr._changes.corrected import RelativeRegressor as RelativeRegressor
    from whyerr._compare.compare import compare as compare
    from whyerr._compare.predictions import compare_predictions as compare_predictions
    from whyerr._core.errors import FitError as FitError
    from whyerr._core.errors import InputError as InputError
    from whyerr._core.estimate import Estimate as Estimate
    from whyerr._core.losses import Loss as Loss
    from whyerr._core.losses.bregman import BregmanLoss as BregmanLoss
    from whyerr._core.losses.bregman import TweedieLoss as TweedieLoss
    from whyerr._core.losses.costs import CostLoss as CostLoss
    from whyerr._core.losses.signed import PinballLoss as PinballLoss
    from whyerr._decompose.decompose import decompose as decompose
    from whyerr._diagnose.diagnose import diagnose as diagnose
    from whyerr._diagnose.extrapolate import extrapolate as extrapolate
    from whyerr._diagnose.review.corrector import Corrector as Corrector
    from whyerr._diagnose.review.review import diagnose_predictions as diagnose_predictions
    from whyerr._improve.excess_risk import excess_risk as excess_risk
    from whyerr._improve.improve import improve as improve
    from whyerr._improve.remedies import remedies as remedies
    from whyerr._improve.sweep import sweep as sweep
    from whyerr._learners.blend import BlendClassifier as BlendClassifier
    from whyerr._learners.blend import BlendRegressor as BlendRegressor
    from whyerr._learners.named import named_model as named_model
    from whyerr._libraries.functions import from_functions as from_functions
    from whyerr._report.result import load as load
    from whyerr._shift.shift import shift as shift
    from whyerr._tables.read import read_table as read_table
    from whyerr._trust.audit_search import audit_search as audit_search
    from whyerr._trust.capacity import capacity as capacity
    from whyerr._trust.certify import certify as certify
    from whyerr._trust.predictions import certify_predictions as certify_predictions
    from whyerr._trust.predictions import mean_interval as mean_interval
    from whyerr._trust.winners_curse import winners_curse as winners_curse

__version__ = "0.2.0"

_moved.install()

# Names load on first use, so that `whyerr --help` needs no numerical library.
_MODULES = ("bounds", "compat", "cumulants", "kernels", "lab")
_HOMES = {
    "BlendClassifier": "_learners.blend",
    "BlendRegressor": "_learners.blend",
    "BregmanLoss": "_core.losses.bregman",
    "CorrectedClassifier": "_changes.corrected",
    "CorrectedRegressor": "_changes.corrected",
    "Corrector": "_diagnose.review.corrector",
    "CostLoss": "_core.losses.costs",
    "Estimate": "_core.estimate",
    "FitError": "_core.errors",
    "InputError": "_core.errors",
    "Loss": "_core.losses",
    "PinballLoss": "_core.losses.signed",
    "RelativeRegressor": "_changes.corrected",
    "TweedieLoss": "_core.losses.bregman",
    "acquire": "_acquire.acquire",
    "audit_search": "_trust.audit_search",
    "capacity": "_trust.capacity",
    "certify": "_trust.certify",
    "certify_predictions": "_trust.predictions",
    "compare": "_compare.compare",
    "compare_predictions": "_compare.predictions",
    "decompose": "_decompose.decompose",
    "diagnose": "_diagnose.diagnose",
    "diagnose_predictions": "_diagnose.review.review",
    "excess_risk": "_improve.excess_risk",
    "extrapolate": "_diagnose.extrapolate",
    "from_functions": "_libraries.functions",
    "improve": "_improve.improve",
    "load": "_report.result",
    "mean_interval": "_trust.predictions",
    "named_model": "_learners.named",
    "read_table": "_tables.read",
    "remedies": "_improve.remedies",
    "shift": "_shift.shift",
    "sweep": "_improve.sweep",
    "winners_curse": "_trust.winners_curse",
}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"whyerr.{name}")
    if name in _HOMES:
        return getattr(import_module(f"whyerr.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'whyerr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
