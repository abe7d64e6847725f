"""One module for each library, which names its adapter `ADAPTER`. Being in this folder is what registers it.

All of them are loaded, so a module imports an optional library only inside the method that needs it.
"""
