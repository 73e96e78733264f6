"""The files of a finished trial. None of them holds a pickle."""

from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from lockstep.runs.run import Result
from lockstep.runs.scores import naive_scores, predictions, score
from lockstep.runs.trial import Trial
from lockstep.storage.records import as_a, read_record, reading, write_record, written_whole
from lockstep.training.history import History, Seat
from lockstep_spec import State, Tensors
from lockstep_spec.stack import stacked

ARTIFACTS = ("curves.csv", "predictions.csv", "weights.npz")
ARRAYS = ("losses", "validation_outputs", "test_outputs", "grid_outputs")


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
    facts = vars(result) | {
        "inputs": data.inputs,
        "target": data.target,
        "checkpoints": [state.step for state in history.checkpoints],
        "loss_limit": history.loss_limit,
        "seat": history.seat,
    }
    if history.weights:
        facts |= {"spec": trial.spec, "schedule": trial.schedule}

    with written_whole(folder) as draft:
        write_record(draft / "trial.json", facts)
        np.savez(draft / "trajectory.npz", allow_pickle=False, **_arrays(history))
        if history.curves:
            pd.DataFrame(history.curves).to_csv(draft / "curves.csv", index=False)
        if history.weights:
            np.savez(draft / "weights.npz", allow_pickle=False, **history.weights)
        if len(history.test_outputs):
            predictions(data, history.test_outputs).to_csv(draft / "predictions.csv", index=False)


def load_result(folder: Path) -> Result:
    return as_a(Result, read_record(folder / "trial.json"))


def load_curves(folder: Path) -> Tensors:
    return _under("curves/", _read_arrays(folder / "trajectory.npz", "curves/"))


def load_history(folder: Path) -> History:
    with reading(folder.parent):
        facts = read_record(folder / "trial.json")
        arrays = _read_arrays(folder / "trajectory.npz")
        return History(
            **{name: arrays[name] for name in ARRAYS},
            checkpoints=_states(arrays, facts["checkpoints"]),
            curves=_under("curves/", arrays),
            weights=_read_arrays(folder / "weights.npz") if "spec" in facts else {},
            first_steps=_under("first_steps/", arrays),
            best=facts["best"],
            diverged_at=facts["diverged_at"],
            loss_limit=facts["loss_limit"],
            seat=facts["seat"] and Seat(*facts["seat"]),
        )


def _arrays(history: History) -> Tensors:
    arrays = {name: getattr(history, name) for name in ARRAYS}
    arrays |= {f"first_steps/{name}": values for name, values in history.first_steps.items()}
    arrays |= {f"curves/{name}": curve for name, curve in history.curves.items()}
    if history.checkpoints:  # along a leading axis, since each array of a file is slow to read
        for kind, tensors in stacked(history.checkpoints).tensors().items():
            arrays |= {f"checkpoints/{kind}/{name}": tensor for name, tensor in tensors.items()}
    return arrays


def _read_arrays(file: Path, prefix: str = "") -> Tensors:
    with reading(file.parents[1]), np.load(file) as arrays:
        return {key: arrays[key] for key in arrays if key.startswith(prefix)}


def _states(arrays: Tensors, steps: list[int]) -> list[State]:
    kinds = dict.fromkeys(key.partition("/")[0] for key in _under("checkpoints/", arrays))
    tensors = {kind: _under(f"checkpoints/{kind}/", arrays) for kind in kinds}
    return [State.of(step, tensors).map(itemgetter(at)) for at, step in enumerate(steps)]


def _under(prefix: str, arrays: Tensors) -> Tensors:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
