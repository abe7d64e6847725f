"""MLflow, whose autolog would record every refit as a run of the user's."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from whyerr._libraries.adapter import Adapter


class MLflow(Adapter):
    package = "mlflow"
    # A model may inherit from its PythonModel and from a library that says more.
    is_foundation = True

    def pause_recording(self) -> AbstractContextManager[Any]:
        from mlflow.utils.autologging_utils import _AUTOLOGGING_GLOBALLY_DISABLED, disable_autologging

        # Leaving the block enables it, whatever it was before.
        return nullcontext() if _AUTOLOGGING_GLOBALLY_DISABLED else disable_autologging()


ADAPTER = MLflow()
