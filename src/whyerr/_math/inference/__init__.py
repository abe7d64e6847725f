"""From what was measured to the parts of the error, the forecast and the verdict."""
