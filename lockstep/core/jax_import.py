"""Deciding whether, and with which flags, JAX is imported into a child process."""

import os
import sys
from importlib.abc import MetaPathFinder
from typing import Any

# These import JAX if it is installed, for features that Lockstep never uses.
OPTIONAL_USERS = ("tensorflow.lite.python.util", "keras.src.callbacks.orbax_checkpoint")


class JaxImport(MetaPathFinder):
    """Hides JAX from Keras, whose import it would slow down. Others get it with these flags."""

    def __init__(self, *flags: str) -> None:
        self.flags = flags

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name != "jax":
            return
        frame: Any = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame.f_globals.get("__name__") in OPTIONAL_USERS:
            raise ModuleNotFoundError(name=name)
        os.environ["XLA_FLAGS"] = " ".join([*self.flags, os.environ.get("XLA_FLAGS", "")]).strip()
