"""The files of a finished trial, and of the average of a split's trials. None holds a pickle."""

from pathlib import Path

import numpy as np
import pandas as pd

from lockstep.core.arrays import PreparedData
from lockstep.models.predictions import outputs_to_predictions, predictions_to_outputs
from lockstep.results.run import TrialResult
from lockstep.results.scores import compute_scores, naive_scores, predictions_table
from lockstep.results.storage.checksums import save_checksums
from lockstep.results.storage.histories import load_outputs, save_history
from lockstep.results.storage.models import save_model_metadata
from lockstep.results.storage.records import (
    atomic_write,
    parse_record,
    read_record,
    to_record,
    write_record,
)
from lockstep.tables.files.write import to_csv_text
from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep_spec import Array

ARTIFACTS = ("curves.csv", "predictions.csv", "weights.npz")


def save_trial(
    folder: Path, trial: Trial, history: History, cost: dict[str, float], trainer: str
) -> None:
    data = trial.data
    facts = to_record(_result(trial, history, cost, is_network=bool(history.weights)))
    facts |= {"inputs": data.inputs, "target": data.target}
    if history.weights:
        facts |= {"spec": trial.spec, "schedule": trial.schedule}

    with atomic_write(folder) as draft:
        write_record(draft / "trial.json", facts)
        save_history(draft, history)
        if history.weights:
            save_model_metadata(draft, trial, history, trainer)
        if history.curves:
            pd.DataFrame(history.curves).to_csv(draft / "curves.csv", index=False)
        _save_predictions(draft, data, history.test_outputs)
        save_checksums(draft)


def save_average(folder: Path, first: Trial, trials: list[Path]) -> None:
    """It has no scores if a trial diverged. Its times are the sums."""
    target, results = first.data.target, list(map(load_result, trials))
    diverged_at = next((each.diverged_at for each in results if each.diverged_at), None)

    def average(outputs: tuple[Array, ...]) -> Array:
        if diverged_at:
            return first.data.train.y[:0]
        return predictions_to_outputs(
            target, np.mean([outputs_to_predictions(target, each) for each in outputs], axis=0)
        )

    validation, test = map(average, zip(*map(load_outputs, trials), strict=True))
    times = [name for name in results[0].cost if name.startswith("time_")]
    cost = {name: sum(each.cost[name] for each in results) for name in times}
    history = History(validation, test, diverged_at=diverged_at)
    is_network = (trials[0] / "weights.npz").exists()
    with atomic_write(folder) as draft:
        write_record(draft / "trial.json", to_record(_result(first, history, cost, is_network)))
        _save_predictions(draft, first.data, test)
        save_checksums(draft)


def load_result(folder: Path) -> TrialResult:
    return parse_record(TrialResult, read_record(folder / "trial.json"))


def _result(
    trial: Trial, history: History, cost: dict[str, float], is_network: bool
) -> TrialResult:
    data, loss = trial.data, trial.spec.network.loss
    if not is_network and not data.target.classes:
        loss = "mse"  # a baseline serves jobs with any loss
    return TrialResult(
        trial_id=trial.trial_id,
        split_sha256=data.split_sha256,
        train_rows=len(data.train),
        test_rows=len(data.test),
        scores=compute_scores(data, "validation", loss, history.validation_outputs)
        | compute_scores(data, "test", loss, history.test_outputs),
        naive_scores=naive_scores(data),
        best=history.best,
        cost=cost,
        diverged_at=history.diverged_at,
        split_seed=trial.config.split.seed,
    )


def _save_predictions(folder: Path, data: PreparedData, outputs: Array) -> None:
    if len(outputs):
        (folder / "predictions.csv").write_bytes(
            to_csv_text(predictions_table(data, outputs)).encode()
        )
