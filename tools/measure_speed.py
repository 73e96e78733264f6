"""Run `bench`, measure the time and memory of whole commands, and save to `results/reference/`.

This needs Linux and an otherwise idle machine.
"""

import json
import subprocess
import sys
import time
from operator import truediv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench.measurements import median_and_range
from lockstep.results.storage.comparisons import load_comparison
from tools import REFERENCE, ROOT, RUN_PY, measure_predict, write_json
from tools.footprint import measure_footprint
from tools.speed_chart import speed_chart

REPEATS = 3
GRID = {"optimizer.lr": "0.001,0.003,0.01,0.03", "train.l2": "0,0.0001,0.001", "seed": "0,1,2,3"}
LARGEST_NETWORK = "dataset=synthetic dataset.rows=400 model.hidden=[3100,3100] train.epochs=2"
COLUMNS = 12
TABLE = f"dataset=synthetic dataset.columns={COLUMNS} model=churn"
IMPORTS = {  # what each process has loaded before it sees any data
    "command": "lockstep.app.pipeline.command, matplotlib.figure, sklearn.model_selection",
    "scratch": "lockstep.training.workers.service",
    "keras": "lockstep.training.workers.service, keras_impl.trainer",
    "torch": "lockstep.training.workers.service, torch_impl.trainer",
}


def main() -> None:
    with TemporaryDirectory() as results:
        command = [sys.executable, RUN_PY, "bench", "--json", f"--repeats={REPEATS}"]
        bench = json.loads(subprocess.check_output([*command, f"--results={results}"]))
        commands = {"start": measure_start_up(results), "growth": measure_growth(results)}
    commands |= {"sweep": measure_sweep(), "largest": measure_largest_network()}
    with TemporaryDirectory() as folder:
        commands["tables"] = measure_predict.measure(Path(folder), REPEATS)
    write_json(REFERENCE / "bench.json", bench)
    write_json(REFERENCE / "commands.json", commands)
    speed_chart(bench).savefig(REFERENCE / "speed.png")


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


def measure_sweep() -> dict[str, Any]:
    """Time a sweep of 48 jobs beside the script that a user would write, each in a new folder."""
    ours = [RUN_PY, "-m", "impl=scratch", *(f"{key}={values}" for key, values in GRID.items())]
    theirs = [str(ROOT / "tools/rivals/sweep.py"), "-m"]
    theirs += [f"{key.rpartition('.')[2]}={values}" for key, values in GRID.items()]
    seconds: dict[str, list[float]] = {"lockstep": [], "rival": []}
    for _ in range(REPEATS):
        for name, arguments in (("lockstep", ours), ("rival", theirs)):
            with TemporaryDirectory() as folder:
                seconds[name].append(time_command(arguments, 0, folder))
    ratios = map(truediv, seconds["rival"], seconds["lockstep"])
    summary = {name: median_and_range(rounds) for name, rounds in seconds.items()}
    return summary | {"speedup": median_and_range(ratios), "line": " ".join(ours[1:])}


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


def time_command(arguments: list[str], status: int, folder: str | None = None) -> float:
    started = time.perf_counter()
    process = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=folder
    )
    if process.returncode != status:
        raise SystemExit(process.stderr)
    return time.perf_counter() - started


def measure_growth(results: str) -> dict[str, Any]:
    """Measure how time and peak memory grow with the number of rows and epochs."""
    imports = {
        name: measure_footprint("-c", f"import {modules}").megabytes["command"]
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
    main()
