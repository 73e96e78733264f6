"""Deciding whether, and with which options, JAX is imported into the process of a user's file."""

import os
import sys
from importlib.abc import MetaPathFinder
from typing import Any

# These import JAX if it is installed, for features that no check uses.
OPTIONAL_USERS = ("tensorflow.lite.python.util", "keras.src.callbacks.orbax_checkpoint")
# A check compiles many programs and runs each only a little. The older generator suits that.
QUICK_COMPILING = "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true"


class JaxImport(MetaPathFinder):
    """Hides JAX from Keras, whose import it would slow down. Others get it with an option."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name != "jax":
            return
        frame: Any = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame.f_globals.get("__name__") in OPTIONAL_USERS:
            raise ModuleNotFoundError(name=name)
        os.environ["XLA_FLAGS"] = " ".join([QUICK_COMPILING, os.environ.get("XLA_FLAGS", "")])
