"""Running a Python module in a child process: its command line, environment, pipes and cores."""

import os
import sys
from typing import BinaryIO

from lockstep.core.devices import CPU_VARIABLES, GPU_VARIABLES

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "PJRT_NPROC",  # for JAX
)
# By default glibc returns a large array's memory to the system, and asks for it again every step.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**24), "MALLOC_TRIM_THRESHOLD_": str(2**26)}


def python_command(module: str, *arguments: object) -> list[str]:
    # -P keeps the current folder off sys.path, so the child finds modules where its parent does.
    return [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)]


def python_environment(threads: int, gpu: bool = False) -> dict[str, str]:
    """Return this process's environment, with its sys.path, a limit on threads and maybe no GPU."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment |= GPU_VARIABLES if gpu else CPU_VARIABLES
    return environment | {"PYTHONPATH": os.pathsep.join(sys.path)}


def take_over_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return a child's stdin and stdout, for talking to its parent. print() then goes to stderr."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def available_cores() -> list[int]:
    """Return the cores that this process may use. macOS can't restrict them."""
    import psutil  # an autograder, which runs `check` through this module, has only NumPy

    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        return process.cpu_affinity()
    return list(range(os.cpu_count() or 1))
