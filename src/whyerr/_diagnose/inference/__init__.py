"""From a run's record to the error, its parts and its forecast."""
