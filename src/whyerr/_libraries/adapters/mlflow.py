"""MLflow, whose autolog would record every refit as a run of the user's."""

from contextlib import AbstractContextManager
from typing import Any

from whyerr._libraries.adapter import Adapter


class MLflow(Adapter):
    package = "mlflow"
    # A model may inherit from its PythonModel and from a library that says more.
    is_foundation = True

    def borrow_globals(self) -> AbstractContextManager[Any]:
        from mlflow.utils.autologging_utils import disable_autologging

        return disable_autologging()


ADAPTER = MLflow()
