"""The command line and the environment for running a Python module in a child process."""

import os
import sys

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)


def python_command(module: str, *arguments: object) -> list[str]:
    # -P keeps the current folder off sys.path, so the child finds modules where its parent does.
    return [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)]


def python_environment(threads: int) -> dict[str, str]:
    """Return this process's environment, with its sys.path, no GPU and a limit on threads."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    return environment | {"CUDA_VISIBLE_DEVICES": "-1", "PYTHONPATH": os.pathsep.join(sys.path)}
