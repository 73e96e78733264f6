"""Deciding whether, and with which options, JAX is imported into the process of a user's file."""

import os
import sys
from importlib.abc import MetaPathFinder
from typing import Any

CONVERTER = "tensorflow.lite.python.util"  # It imports JAX if it can, to convert JAX's models.
# A check compiles many programs and runs each only a little, so XLA should not optimise them.
QUICK_COMPILING = (
    "--xla_backend_optimization_level=0",
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
)


class JaxImport(MetaPathFinder):
    """Hides JAX from TensorFlow, whose import it would slow down, and sets its options otherwise."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name != "jax":
            return
        frame: Any = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<frozen importlib"):
            frame = frame.f_back
        if frame.f_globals.get("__name__") == CONVERTER:
            raise ModuleNotFoundError(name=name)
        os.environ["XLA_FLAGS"] = " ".join([*QUICK_COMPILING, os.environ.get("XLA_FLAGS", "")])
