"""Run the presets as a user would, and keep their results and figures in `results/reference/`."""

import json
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

ROOT = Path(__file__).resolve().parents[1]
REFERENCE = ROOT / "results" / "reference"

TEN_SEEDS = "seed=range(0,10)"
PRESETS = {  # the seeds to repeat it over, and the figures to keep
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
        presets = {name: measure(name, work, draft) for name in PRESETS}
        lockstep("", work / "default")
        shutil.copy(next(work.glob("default/runs/*/*/comparison.png")), draft / "titanic.png")

        facts = {
            "machine": machine.description(),
            "versions": library_versions(),
            "presets": presets,
        }
        (draft / "experiments.json").write_text(json.dumps(facts, indent=1) + "\n")
        shutil.copytree(draft, REFERENCE, dirs_exist_ok=True)


def measure(preset: str, work: Path, draft: Path) -> dict[str, Any]:
    seeds, figures = PRESETS[preset]
    print(preset, flush=True)
    started = time.perf_counter()
    printed, runs = lockstep(f"experiment={preset}", work / preset)
    found: dict[str, Any] = {
        "seconds": round(time.perf_counter() - started),
        "verdicts": re.findall(r"^(?:agree|drift|disagree|diverged): .*", printed, re.MULTILINE),
        "runs": [summary(run) for run in runs],
    }
    for figure in figures.split():
        drawn = [
            *work.glob(f"{preset}/runs/*/*/{figure}.png"),
            *work.glob(f"{preset}/commands/*/*/{figure}.png"),
        ]
        shutil.copy(drawn[0], draft / f"{preset}.{figure}.png")
    if seeds:
        # A faulty implementation beside scratch is still compared, and still disagrees.
        line = f"-m experiment={preset} impl=scratch figures=false {seeds}"
        found["seeds"] = [summary(run) for run in lockstep(line, work / f"{preset}_seeds")[1]]
    return found


def lockstep(line: str, results: Path) -> tuple[str, list[Run]]:
    command = [sys.executable, str(ROOT / "run.py"), *line.split(), f"results={results}"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.stderr:
        raise SystemExit(done.stderr)
    runs = [load_run(file.parent) for file in results.glob("runs/*/*/run.json")]
    return done.stdout, sorted(runs, key=lambda run: run.metadata.started)


def summary(run: Run) -> dict[str, Any]:
    [result], settings = run.results, run.metadata.settings
    history = load_history(run.folder / result.trial_id.name)
    numbers = {
        name: value
        for name, value in result.measures.items()
        if name in ("test_accuracy", "test_tp", "test_fn", "test_fp", "test_tn", "epochs_to_target")
    }
    if "train_accuracy" in history.curves:
        numbers["train_accuracy"] = history.curves["train_accuracy"][-1]
    if all(weight.size == 1 for weight in history.weights.values()):
        numbers |= {name: weight.item() for name, weight in history.weights.items()}
    who = {"impl": run.impl, "optimizer": settings["optimizer"]["name"], "seed": settings["seed"]}
    return who | {name: round(value, 8) for name, value in numbers.items()}


if __name__ == "__main__":
    main()
