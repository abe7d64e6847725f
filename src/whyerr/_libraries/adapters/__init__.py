"""An adapter for each library. Being in a module of this folder is what registers it.

All of them are loaded, so a module imports an optional library only inside the method that needs it.
"""
