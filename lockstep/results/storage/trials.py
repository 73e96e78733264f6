"""The files of a finished trial, and of the average of a split's trials. None holds a pickle."""

from pathlib import Path

import pandas as pd

from lockstep.core.arrays import PreparedData
from lockstep.results.run import TrialResult
from lockstep.results.scores import average_outputs, predictions_table, score_trial
from lockstep.results.storage.checksums import save_checksums
from lockstep.results.storage.histories import load_outputs, save_history
from lockstep.results.storage.models import save_model_metadata
from lockstep.results.storage.records import atomic_write, load_record, to_record, write_record
from lockstep.tables.files.write import to_csv_text
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import Array

ARTIFACTS = ("curves.csv", "predictions.csv", "weights.npz")  # the files that MLflow gets


def save_trial(
    folder: Path, trial: Trial, history: History, cost: dict[str, float], trainer: str
) -> None:
    """Score a trial and write its folder, which appears whole or not at all."""
    record = to_record(score_trial(trial, history, cost, is_network=bool(history.weights)))
    record |= {"inputs": trial.data.inputs, "target": trial.data.target}
    with atomic_write(folder) as draft:
        if history.weights:
            record |= {"spec": trial.spec, "schedule": trial.schedule}
            save_model_metadata(draft, trial, history, trainer)
        write_record(draft / "trial.json", record)
        save_history(draft, history)
        if history.curves:
            pd.DataFrame(history.curves).to_csv(draft / "curves.csv", index=False)
        _save_predictions(draft, trial.data, history.test_outputs)
        save_checksums(draft)


def save_average(folder: Path, first: Trial, trials: list[Path]) -> None:
    """Score and save the mean of these trials' predictions, with the sums of their times."""
    results = [load_result(trial) for trial in trials]
    diverged_at = next((result.diverged_at for result in results if result.diverged_at), None)
    if diverged_at:
        validation = test = first.data.train.y[:0]  # no outputs, and so no scores
    else:
        by_part = zip(*map(load_outputs, trials), strict=True)
        validation, test = (average_outputs(first.data.target, outputs) for outputs in by_part)
    times = [name for name in results[0].cost if name.startswith("time_")]
    cost = {name: sum(result.cost[name] for result in results) for name in times}
    history = History(validation, test, diverged_at=diverged_at)
    average = score_trial(first, history, cost, is_network=(trials[0] / "weights.npz").exists())
    with atomic_write(folder) as draft:
        write_record(draft / "trial.json", to_record(average))
        _save_predictions(draft, first.data, test)
        save_checksums(draft)


def load_result(folder: Path) -> TrialResult:
    return load_record(TrialResult, folder / "trial.json")


def _save_predictions(folder: Path, data: PreparedData, outputs: Array) -> None:
    if len(outputs):
        text = to_csv_text(predictions_table(data, outputs))
        (folder / "predictions.csv").write_bytes(text.encode())
