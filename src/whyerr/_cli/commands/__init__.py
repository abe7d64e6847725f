"""One module for each command, holding a click object called `command`.

`--help` imports them all, so they import numerical libraries only inside functions.
"""
