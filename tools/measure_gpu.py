"""Time jobs on the CPU and on a GPU, and save the results in `results/reference/`.

This needs an NVIDIA GPU, and builds of PyTorch and JAX that can use it.
"""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench import machine
from lockstep.results.run import Run, library_versions
from tools import REFERENCE, write_json
from tools.measure import run_command

BOTH = "impl=[torch,jax] figures=false"
CHURN = "dataset=churn model=churn"
JOBS = (
    CHURN,
    f"{CHURN} seeds=256",
    "dataset=synthetic model.hidden=[1024,1024] train.batch_size=256 train.epochs=10",
)


def main() -> None:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    results: dict[str, Any] = {
        "card": subprocess.check_output(query, text=True).splitlines()[0],
        "machine": machine.description(),
        "versions": library_versions(),
        "jobs": {},
    }
    for line in JOBS:
        print(line, flush=True)
        results["jobs"][line] = measure_job(line)
        write_json(REFERENCE / "gpu.json", {"gpu": results})


def measure_job(line: str) -> dict[str, Any]:
    """Return each framework's seconds on each device, and those of its usual loop on the GPU."""
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(work / "cache")  # so that compiling counts
        printed, runs = run_command(f"{line} {BOTH} device=[cpu,cuda]", work / "matched")
        native: list[Run] = []
        if "seeds=" not in line:  # the usual loop trains one seed after another
            _, native = run_command(f"{line} {BOTH} device=cuda mode=native", work / "native")
    [verdict] = (kind for kind in ("agree", "drift", "disagree") if f"\n{kind}: " in printed)
    return {
        "verdict": verdict,
        "seconds": {run.impl: seconds_by_phase(run) for run in runs},
        "usual": {run.impl: seconds_by_phase(run)["train"] for run in native},
    }


def seconds_by_phase(run: Run) -> dict[str, float]:
    return {
        phase: sum(result.cost.get(f"time_{phase}_s", 0) for result in run.results)
        for phase in ("compile", "train")
    }


if __name__ == "__main__":
    main()
