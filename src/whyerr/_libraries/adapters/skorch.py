"""skorch. Its nets have no seed of their own, and draw from PyTorch's generator."""

from typing import Any

from whyerr._libraries.adapter import Adapter, attributes


class Skorch(Adapter):
    package = "skorch"

    def refusal(self, part: Any) -> str | None:
        module = attributes(part).get("module")
        if not hasattr(module, "parameters") or isinstance(module, type):
            return None
        return (
            f"{type(part).__name__} holds a module instance, whose weights every fit would start from. "
            "Give it the module's class."
        )


ADAPTER = Skorch()
