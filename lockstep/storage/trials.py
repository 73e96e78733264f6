"""The files of a finished trial. None of them holds a pickle."""

from pathlib import Path

import pandas as pd

from lockstep.runs.run import Result
from lockstep.runs.scores import naive_scores, predictions, score
from lockstep.runs.trial import Trial
from lockstep.storage.histories import save_history
from lockstep.storage.records import as_a, read_record, write_record, written_whole
from lockstep.training.history import History

ARTIFACTS = ("curves.csv", "predictions.csv", "weights.npz")


def save_trial(folder: Path, trial: Trial, history: History, cost: dict[str, float]) -> None:
    data, loss = trial.data, trial.spec.network.loss
    if not history.weights and not data.target.classes:
        loss = "mse"  # a baseline serves jobs with any loss
    result = Result(
        place=trial.place,
        split_sha256=data.split_sha256,
        train_rows=len(data.train),
        test_rows=len(data.test),
        scores=score(data, "validation", loss, history.validation_outputs)
        | score(data, "test", loss, history.test_outputs),
        naive_scores=naive_scores(data),
        best=history.best,
        cost=cost,
        diverged_at=history.diverged_at,
    )
    facts = vars(result) | {"inputs": data.inputs, "target": data.target}
    if history.weights:
        facts |= {"spec": trial.spec, "schedule": trial.schedule}

    with written_whole(folder) as draft:
        write_record(draft / "trial.json", facts)
        save_history(draft, history)
        if history.curves:
            pd.DataFrame(history.curves).to_csv(draft / "curves.csv", index=False)
        if len(history.test_outputs):
            predictions(data, history.test_outputs).to_csv(draft / "predictions.csv", index=False)


def load_result(folder: Path) -> Result:
    return as_a(Result, read_record(folder / "trial.json"))
