"""Run or time the presets for images and text, and save the results in `results/reference/`."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench import machine
from tools import REFERENCE, RUN_PY, write_json
from tools.measure import run_command, verdicts_in

FIGURES = {
    "mnist_cnn": ["misclassified"],
    "banking_lstm": [],
    "banking_transformer": ["attention_map"],
}


def measure_presets() -> None:
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        presets = {name: measure_preset(name, work / name) for name in FIGURES}
        [wrong_pooling] = verdicts_in(run_command("experiment=wrong_pooling", work / "wrong")[0])
    results = {"machine": machine.description(), "presets": presets, "wrong_pooling": wrong_pooling}
    write_json(REFERENCE / "networks.json", results)


def measure_preset(name: str, work: Path) -> dict[str, Any]:
    """Return a preset's verdicts, its time and its scores, and save its figures."""
    print(name, flush=True)
    started = time.perf_counter()
    whole, _ = run_command(f"experiment={name}", work / "whole")
    seconds = round(time.perf_counter() - started)
    for figure in FIGURES[name]:
        [file] = work.glob(f"whole/runs/*/*/{figure}.png")
        shutil.copy(file, REFERENCE / f"{name}.{figure}.png")
    # Any loss is below this target, so training stops after one epoch of the whole run's schedule.
    first, _ = run_command(
        f"experiment={name} train.target_loss=1000 figures=false", work / "first"
    )
    line = f"experiment={name} impl=scratch seeds=3 baselines=true figures=false"
    accuracies = {
        run.impl: [round(result.metrics["test_accuracy"], 8) for result in run.results]
        for run in run_command(line, work / "seeds")[1]
    }
    return {
        "first_epoch": verdicts_in(first)[0].partition(":")[0],
        "verdict": verdicts_in(whole)[0].partition(":")[0],
        "seconds": seconds,
        "accuracies": accuracies["scratch"],
        "linear": accuracies["sklearn_linear"][0],
    }


def measure_speed(precision: str) -> None:
    """Time the presets in one precision, and replace its entry in `networks_speed.json`."""
    rows = {
        name: bench(f"experiment={name}", f"precision={precision}", "impl=[all,jax]")
        for name in FIGURES
    }
    file = REFERENCE / "networks_speed.json"
    speed = json.loads(file.read_text(encoding="utf-8"))["speed"]
    write_json(file, {"speed": speed | {precision: rows}})


def bench(*overrides: str) -> dict[str, Any]:
    """Return each implementation's seconds beside its baseline's, from one round of `bench`."""
    print(*overrides, flush=True)
    with TemporaryDirectory() as results:
        options = ["--json", "--training-only", "--repeats=1", f"--results={results}"]
        printed = subprocess.check_output([sys.executable, RUN_PY, "bench", *overrides, *options])
    [job] = json.loads(printed)["jobs"]
    return {
        impl: {
            "seconds": sum(row["seconds"][phase]["median"] for phase in ("compile", "train")),
            "baseline": row["usual"]["name"],
            "baseline_seconds": row["usual"]["seconds"]["train"]["median"],
            "speedup": row["speedup"]["median"],
        }
        for impl, row in job["implementations"].items()
    }


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["presets"]:
            measure_presets()
        case ["speed", precision]:
            measure_speed(precision)
        case _:
            sys.exit("Usage: python -m tools.measure_networks presets | speed PRECISION")
