"""Run the presets as a user would, and save their results and figures in `results/reference/`."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lockstep.app.bench import machine
from lockstep.results.run import Run, library_versions
from lockstep.results.storage.histories import load_history
from lockstep.results.storage.runs import load_run
from tools import REFERENCE, RUN_PY, write_json

TEN_SEEDS = "seed=range(0,10)"
PRESETS = {  # the overrides that repeat each preset over seeds, and the figures to save
    "ads_neuron": (
        TEN_SEEDS,
        "classes loss_by_step parameters_by_step decision_boundary confusion_matrix",
    ),
    "linear_neuron": (None, "batch_and_whole_loss fitted_line"),
    "titanic_two_layer": (TEN_SEEDS, "loss_by_step"),
    "churn_sequential": (
        TEN_SEEDS,
        "missing_values correlations actual_and_predicted confusion_matrix",
    ),
    "pima_optimizers": ("seed=range(0,20) split.seed=${seed}", "sweep"),
    "wrong_gradient": (TEN_SEEDS, "comparison"),
}


def main() -> None:
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        draft = work / "reference"
        draft.mkdir()
        presets = {name: measure_preset(name, work, draft) for name in PRESETS}
        run_command("", work / "default")
        shutil.copy(next(work.glob("default/runs/*/*/comparison.png")), draft / "titanic.png")

        environment = {"machine": machine.description(), "versions": library_versions()}
        write_json(draft / "experiments.json", environment | {"presets": presets})
        shutil.copytree(draft, REFERENCE, dirs_exist_ok=True)


def measure_preset(preset: str, work: Path, draft: Path) -> dict[str, Any]:
    """Run a preset in `work`, copy its figures to `draft`, and return its results."""
    seeds, figures = PRESETS[preset]
    print(preset, flush=True)
    started = time.perf_counter()
    printed, runs = run_command(f"experiment={preset}", work / preset)
    measurements: dict[str, Any] = {
        "seconds": round(time.perf_counter() - started),
        "verdicts": verdicts_in(printed),
        "runs": [summarize_run(run) for run in runs],
    }
    for figure in figures.split():
        files = [
            *work.glob(f"{preset}/runs/*/*/{figure}.png"),
            *work.glob(f"{preset}/commands/*/*/{figure}.png"),
        ]
        shutil.copy(files[0], draft / f"{preset}.{figure}.png")
    if seeds:
        # impl=scratch keeps a preset's own extra implementation, so that is measured too.
        line = f"-m experiment={preset} impl=scratch figures=false {seeds}"
        _, runs = run_command(line, work / f"{preset}_seeds")
        measurements["seeds"] = [summarize_run(run) for run in runs]
    return measurements


def run_command(line: str, results: Path) -> tuple[str, list[Run]]:
    """Run `run.py` with these overrides, and return its output and its runs, oldest first."""
    command = [sys.executable, RUN_PY, *line.split(), f"results={results}"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.stderr:
        raise SystemExit(process.stderr)
    runs = [load_run(file.parent) for file in results.glob("runs/*/*/run.json")]
    return process.stdout, sorted(runs, key=lambda run: run.metadata.started)


def verdicts_in(printed: str) -> list[str]:
    return re.findall(r"^(?:agree|drift|disagree|diverged): .*", printed, re.MULTILINE)


def summarize_run(run: Run) -> dict[str, Any]:
    """Return the numbers that docs/experiments.md quotes for a run."""
    [result], settings = run.results, run.metadata.settings
    history = load_history(run.folder / result.trial_id.name)
    numbers = {
        name: value
        for name, value in result.metrics.items()
        if name in ("test_accuracy", "test_tp", "test_fn", "test_fp", "test_tn", "epochs_to_target")
    }
    if "train_accuracy" in history.curves:
        numbers["train_accuracy"] = history.curves["train_accuracy"][-1]
    if all(weight.size == 1 for weight in history.weights.values()):
        numbers |= {name: weight.item() for name, weight in history.weights.items()}
    labels = {
        "impl": run.impl,
        "optimizer": settings["optimizer"]["name"],
        "seed": settings["seed"],
    }
    return labels | {name: round(value, 8) for name, value in numbers.items()}


if __name__ == "__main__":
    main()
