"""What is known of each model library. `adapter_for(model)` gives it, and nothing else asks whose a model is."""

from whyerr._libraries.adapter import Adapter
from whyerr._libraries.registry import adapter_for, all_adapters, family_of, imported_adapters

__all__ = ["Adapter", "adapter_for", "all_adapters", "family_of", "imported_adapters"]
