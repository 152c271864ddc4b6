"""Telling a notebook from a script or a terminal."""

import sys


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")
