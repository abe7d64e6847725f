"""Penalties on derivatives, Σ aₘ ∫|∇ᵐf|²: their Green's functions, and the regressions that they define."""
