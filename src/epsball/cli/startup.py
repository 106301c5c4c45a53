"""Importing torch, which is most of the time that a short command takes."""

import gc
import sys
from importlib import import_module


def import_torch() -> None:
    """It makes over 200,000 objects that last to the end, so the collector is spared from walking them.

    This comes before the user's code is loaded, whose objects must still be collected and closed.
    """
    if "torch" not in sys.modules:
        gc.disable()
        import_module("torch")
        gc.freeze()
        gc.enable()
