"""Time whole sweeps beside the script that a user would write, `rivals/sweep.py`.

Every command starts in a new folder, so it pays for its imports, for creating the MLflow store, and
in JAX for compiling. `python -m tools.measure_sweeps` prints the figures. It needs an idle machine.
"""

import json
import math
import os
import subprocess
import sys
import time
from operator import truediv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench.measurements import median_and_range
from lockstep.config.launch import Command
from lockstep.data.sources import load_table
from tools import ROOT, RUN_PY

Grid = dict[str, list[float]]  # the values of each config key

TITANIC_GRID: Grid = {
    "optimizer.lr": [0.001, 0.003, 0.01, 0.03],
    "train.l2": [0, 0.0001, 0.001],
    "seed": [0, 1, 2, 3],
}
CHURN_GRID: Grid = {
    "optimizer.lr": [round(0.0001 * 2 ** (step / 2), 6) for step in range(16)],  # up to 0.018
    "seed": list(range(8)),
}
CHURN_JOB = ["dataset=churn", "model=churn"]
IMPLS = ("scratch", "torch", "jax")  # those that train stacks


def measure(repeats: int) -> dict[str, Any]:
    """Return the figures of both sweeps. Times are in seconds."""
    return {"titanic": measure_titanic(repeats), "churn": measure_churn(repeats)}


def measure_titanic(repeats: int) -> dict[str, Any]:
    """Time 48 `scratch` jobs over rate, L2 and seed, taking turns with the rival."""
    line = ["-m", "impl=scratch", *overrides(TITANIC_GRID)]
    rounds = [(time_command([RUN_PY, *line]), time_rival(TITANIC_GRID)) for _ in range(repeats)]
    ours, theirs = zip(*rounds, strict=True)
    return {
        "line": " ".join(line),
        "lockstep": median_and_range(ours),
        "rival": median_and_range(theirs),
        "speedup": median_and_range(map(truediv, theirs, ours)),
    }


def measure_churn(repeats: int) -> dict[str, Any]:
    """Time 16 rates by 8 seeds in each implementation. The rival takes minutes, so it runs once."""
    line = ["-m", *CHURN_JOB, *overrides(CHURN_GRID)]
    with TemporaryDirectory() as downloads:
        dataset = Command(CHURN_JOB).configs[0].dataset
        assert dataset.source == "download"
        load_table(dataset, Path(downloads))  # so that no download is timed
        was_downloaded = Path(downloads, dataset.file).exists()
        data = Path(downloads if was_downloaded else os.environ["LOCKSTEP_DATA"]).absolute()
        rival = time_rival(CHURN_GRID, f"churn='{data / dataset.file}'")
        rounds = [
            {
                impl: time_command([RUN_PY, *line, f"impl={impl}"], LOCKSTEP_DATA=str(data))
                for impl in IMPLS
            }
            for _ in range(repeats)
        ]
    return {
        "line": " ".join(line),
        "jobs": math.prod(map(len, CHURN_GRID.values())),
        "rival": rival,
        "implementations": {
            impl: {
                "seconds": median_and_range(seconds[impl] for seconds in rounds),
                "speedup": median_and_range(rival / seconds[impl] for seconds in rounds),
            }
            for impl in IMPLS
        },
    }


def overrides(grid: Grid) -> list[str]:
    return [f"{key}={','.join(map(str, values))}" for key, values in grid.items()]


def time_rival(grid: Grid, *others: str) -> float:
    own_keys = {key.rpartition(".")[2]: values for key, values in grid.items()}
    return time_command([str(ROOT / "tools/rivals/sweep.py"), "-m", *overrides(own_keys), *others])


def time_command(arguments: list[str], **variables: str) -> float:
    """Return the seconds that a Python command takes in a new folder, with JAX's cache empty."""
    with TemporaryDirectory() as folder:
        environment = os.environ | variables | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/compiled"}
        started = time.perf_counter()
        process = subprocess.run(
            [sys.executable, *arguments], capture_output=True, cwd=folder, env=environment
        )
        if process.returncode:
            raise SystemExit(process.stderr.decode())
        return time.perf_counter() - started


if __name__ == "__main__":
    print(json.dumps(measure(repeats=1), indent=1))
