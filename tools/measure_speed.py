"""Run `bench`, time whole commands and take their memory, for `results/reference/`.

It needs Linux, and a machine with nothing else to do.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench.ratios import spread
from tools.footprint import footprint
from tools.speed_chart import speed_chart

ROOT = Path(__file__).resolve().parents[1]
REFERENCE, RUN = ROOT / "results" / "reference", str(ROOT / "run.py")

REPEATS = 5
COLUMNS = 12
TABLE = f"dataset=synthetic dataset.columns={COLUMNS} model=churn"
IMPORTS = {  # what each process has loaded before it sees any data
    "command": "lockstep.app.pipeline.command, lockstep.app.pipeline.job, mlflow.store.tracking.sqlalchemy_store",
    "scratch": "lockstep.training.workers.service",
    "keras": "lockstep.training.workers.service, keras_impl.trainer",
    "torch": "lockstep.training.workers.service, torch_impl.trainer",
}


def main() -> None:
    with TemporaryDirectory() as results:
        command = [sys.executable, RUN, "bench", "--json", f"--repeats={REPEATS}"]
        bench = json.loads(subprocess.check_output([*command, f"--results={results}"]))
        commands = {"start": start_up(results), "growth": growth(results)}
    for name, facts in (("bench", bench), ("commands", commands)):
        (REFERENCE / f"{name}.json").write_text(json.dumps(facts, indent=1) + "\n")
    speed_chart(bench).savefig(REFERENCE / "speed.png")


def start_up(results: str) -> dict[str, Any]:
    whole = [RUN, "impl=scratch", "dataset=titanic", f"results={results}"]
    commands = {  # and the status that each ends with
        "imports": (["-c", "import mlflow, sklearn, pandas, hydra"], 0),
        "whole": (whole, 0),
        "no_figures": ([*whole, "figures=false"], 0),
        "help": ([RUN, "--help"], 0),
        "wrong_value": ([RUN, "optimizer.lr=-1"], 2),
        "wrong_key": ([RUN, "optimizer.rate=1"], 2),
    }
    seconds(whole, 0)  # it creates the store
    rounds = [{name: seconds(*each) for name, each in commands.items()} for _ in range(REPEATS)]
    return {
        name: {
            "seconds": spread(each[name] for each in rounds),
            "over_imports": spread(each[name] / each["imports"] for each in rounds),
        }
        for name in commands
    }


def seconds(arguments: list[str], status: int) -> float:
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode != status:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started


def growth(results: str) -> dict[str, Any]:
    imports = {
        name: footprint("-c", f"import {modules}").megabytes["command"]
        for name, modules in IMPORTS.items()
    }
    runs = []
    for rows, epochs in ((100_000, 2), (1_000_000, 2), (100_000, 50)):
        line = f"{TABLE} dataset.rows={rows} train.epochs={epochs}"
        whole, peaks = footprint(RUN, *line.split(), f"results={results}")
        size = {"rows": rows, "epochs": epochs, "matrix": rows * COLUMNS * 8 / 2**20}
        runs.append(size | {"seconds": whole, "peaks": peaks})
    return {"table": TABLE, "imports": imports, "runs": runs}


if __name__ == "__main__":
    main()
