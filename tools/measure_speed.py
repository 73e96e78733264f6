"""Run `bench`, measure the time and memory of whole commands, and save to `results/reference/`.

This needs Linux and an otherwise idle machine. To take only some of the measurements, name their
files: `python -m tools.measure_speed scan sweeps`.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench.measurements import median_and_range
from lockstep.results.storage.comparisons import load_comparison
from tools import REFERENCE, RUN_PY, measure_predict, measure_scan, measure_sweeps, write_json
from tools.footprint import measure_footprint
from tools.speed_chart import speed_chart

REPEATS = 3
LARGEST_NETWORK = "dataset=synthetic dataset.rows=400 model.hidden=[3100,3100] train.epochs=2"
COLUMNS = 12
TABLE = f"dataset=synthetic dataset.columns={COLUMNS} model=churn"
IMPORTS = {  # what each process has loaded before it sees any data
    "command": "lockstep.app.pipeline.command, matplotlib.figure, sklearn.model_selection",
    "scratch": "lockstep.training.workers.service",
    "keras": "lockstep.training.workers.service, keras_impl.trainer",
    "torch": "lockstep.training.workers.service, torch_impl.trainer",
}
AS_IN_A_WORKER = "import sys, lockstep.core.jax_import as j; sys.meta_path.insert(0, j.JaxImport())"


def main(names: list[str]) -> None:
    parts = {
        "bench": run_bench,
        "scan": lambda: measure_scan.measure(REPEATS),
        "commands": measure_commands,
        "sweeps": lambda: {"sweeps": measure_sweeps.measure(REPEATS)},
    }
    if unknown := set(names) - parts.keys():
        raise SystemExit(f"Can't measure {', '.join(unknown)}. Choose from: {', '.join(parts)}.")
    for name in names or parts:
        started = time.perf_counter()
        write_json(REFERENCE / f"{name}.json", parts[name]())
        print(f"Wrote {name}.json after {time.perf_counter() - started:.0f} s.", flush=True)
    speed_chart(json.loads((REFERENCE / "bench.json").read_text())).savefig(REFERENCE / "speed.png")


def run_bench() -> dict[str, Any]:
    command = [sys.executable, RUN_PY, "bench", "impl=[all,jax]", "--json", f"--repeats={REPEATS}"]
    with TemporaryDirectory() as results:
        return json.loads(subprocess.check_output([*command, f"--results={results}"]))


def measure_commands() -> dict[str, Any]:
    with TemporaryDirectory() as results:
        commands = {"start": measure_start_up(results), "growth": measure_growth(results)}
    with TemporaryDirectory() as folder:
        commands["tables"] = measure_predict.measure(Path(folder), REPEATS)
    return commands | {"largest": measure_largest_network()}


def measure_start_up(results: str) -> dict[str, Any]:
    """Time short commands, in seconds and relative to only importing the libraries."""
    train = [RUN_PY, "impl=scratch", "dataset=titanic", f"results={results}"]
    commands = {  # the arguments, and the expected exit status
        "imports": (["-c", "import mlflow, sklearn, pandas, hydra"], 0),
        "whole": (train, 0),
        "no_figures": ([*train, "figures=false"], 0),
        "help": ([RUN_PY, "--help"], 0),
        "wrong_value": ([RUN_PY, "optimizer.lr=-1"], 2),
        "wrong_key": ([RUN_PY, "optimizer.rate=1"], 2),
    }
    time_command(train, 0)  # creates the store
    rounds = [{name: time_command(*commands[name]) for name in commands} for _ in range(REPEATS)]
    return {
        name: {
            "seconds": median_and_range(times[name] for times in rounds),
            "over_imports": median_and_range(times[name] / times["imports"] for times in rounds),
        }
        for name in commands
    }


def measure_largest_network() -> dict[str, Any]:
    """Measure the memory and the disk space of a network at the limit, in all implementations."""
    with TemporaryDirectory() as results:
        footprint = measure_footprint(RUN_PY, *LARGEST_NETWORK.split(), f"results={results}")
        stored = sum(file.stat().st_size for file in Path(results).rglob("*"))
        [verdict] = (load_comparison(file.parent) for file in Path(results).rglob("verdict.json"))
    return {
        "line": LARGEST_NETWORK,
        "seconds": footprint.seconds,
        "memory_mb": footprint.total_megabytes,
        "disk_mb": stored / 2**20,
        "verdict": verdict.verdict.kind,
    }


def time_command(arguments: list[str], status: int) -> float:
    started = time.perf_counter()
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if process.returncode != status:
        raise SystemExit(process.stderr)
    return time.perf_counter() - started


def measure_growth(results: str) -> dict[str, Any]:
    """Measure how time and peak memory grow with the number of rows and epochs."""
    imports = {
        name: measure_footprint("-c", f"{AS_IN_A_WORKER}; import {modules}").megabytes["command"]
        for name, modules in IMPORTS.items()
    }
    runs = []
    for rows, epochs in ((100_000, 2), (1_000_000, 2), (100_000, 50)):
        line = f"{TABLE} dataset.rows={rows} train.epochs={epochs}"
        seconds, peaks, _ = measure_footprint(RUN_PY, *line.split(), f"results={results}")
        size = {"rows": rows, "epochs": epochs, "matrix": rows * COLUMNS * 8 / 2**20}
        runs.append(size | {"seconds": seconds, "peaks": peaks})
    return {"table": TABLE, "imports": imports, "runs": runs}


if __name__ == "__main__":
    main(sys.argv[1:])
