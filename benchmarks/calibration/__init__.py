"""The records from which the constants of the diagnosis are fitted, and the fitting itself."""
