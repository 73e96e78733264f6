"""A run on disk. `docs/results.md` describes the files, none of which holds a pickle."""

import json
import secrets
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import yaml

from lockstep.errors import BadInput
from lockstep.runs.job import Job
from lockstep.runs.run import Attempt, Run
from lockstep.runs.scores import predictions, score
from lockstep.training.history import History
from lockstep_spec import State, Tensors

FORMAT = 1
ARTIFACTS = ("config.yaml", "curves.csv", "predictions.csv", "weights.npz")


def save_run(
    job_folder: Path, job: Job, attempt: Attempt, history: History, cost: dict[str, float]
) -> Run:
    """Write a new folder, which appears whole or not at all."""
    started = datetime.fromtimestamp(attempt.started, UTC)
    folder = job_folder / f"{attempt.impl}.{started:%Y%m%dT%H%M%S.%f}.{secrets.token_hex(2)}"
    scores = score(job.data, job.spec.network.loss, history.test_outputs)
    run = Run(folder, attempt, history, scores, cost)
    with TemporaryDirectory(prefix=".writing-", dir=job_folder) as temporary:
        draft = Path(temporary, "run")
        draft.mkdir()
        _write(draft, job, run)
        draft.rename(folder)
    return run


def latest_folders(job_folder: Path) -> dict[str, Path]:
    """Each implementation's newest run of a job."""
    folders = sorted(file.parent for file in job_folder.glob("*/run.json"))
    return {folder.name.partition(".")[0]: folder for folder in folders}


def load_run(folder: Path) -> Run:
    try:
        return _read(folder)
    except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
        raise BadInput(
            f"Can't read the run in {folder}: {error}. Delete that folder, or train it again."
        ) from None


def _read(folder: Path) -> Run:
    facts = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    if facts["format"] > FORMAT:
        raise BadInput(f"{folder} was written by a newer Lockstep. Upgrade to read it.")
    arrays = _read_arrays(folder / "trajectory.npz")
    history = History(
        losses=arrays["losses"],
        checkpoints=[_state(arrays, step, facts["moments"]) for step in facts["checkpoints"]],
        curves=_under("curves/", arrays),
        weights={} if facts["diverged_at"] else _read_arrays(folder / "weights.npz"),
        test_outputs=arrays["test_outputs"],
        grid_outputs=arrays["grid_outputs"],
        first_steps=_under("first_steps/", arrays),
        best=facts["best"],
        diverged_at=facts["diverged_at"],
        loss_limit=facts["loss_limit"],
    )
    return Run(folder, Attempt(**facts["attempt"]), history, facts["scores"], facts["cost"])


def _write(folder: Path, job: Job, run: Run) -> None:
    history = run.history
    facts = {
        "format": FORMAT,
        "attempt": asdict(run.attempt),
        "spec": asdict(job.spec),
        "schedule": asdict(job.schedule),
        "inputs": job.data.inputs,
        "target": asdict(job.data.target),
        "checkpoints": [state.step for state in history.checkpoints],
        "moments": job.spec.optimizer.moments,
        "best": history.best,
        "diverged_at": history.diverged_at,
        "loss_limit": history.loss_limit,
        "scores": run.scores,
        "cost": run.cost,
    }
    (folder / "run.json").write_text(json.dumps(facts, indent=2), encoding="utf-8")
    config = {"impl": {run.impl: {"_target_": run.attempt.target}}, **run.attempt.settings}
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")

    arrays = {name: getattr(history, name) for name in ("losses", "test_outputs", "grid_outputs")}
    arrays |= {f"first_steps/{name}": values for name, values in history.first_steps.items()}
    arrays |= {f"curves/{name}": curve for name, curve in history.curves.items()}
    for state in history.checkpoints:
        for kind, tensors in state.tensors().items():
            arrays |= {f"{state.step}/{kind}/{name}": tensor for name, tensor in tensors.items()}
    np.savez(folder / "trajectory.npz", allow_pickle=False, **arrays)

    if history.curves:
        pd.DataFrame(history.curves).to_csv(folder / "curves.csv", index=False)
    if history.weights:
        np.savez(folder / "weights.npz", allow_pickle=False, **history.weights)
    if len(history.test_outputs):
        predictions(job.data, history.test_outputs).to_csv(folder / "predictions.csv", index=False)


def _read_arrays(file: Path) -> Tensors:
    with np.load(file) as arrays:
        return dict(arrays)


def _state(arrays: Tensors, step: int, moments: list[str]) -> State:
    by_moment = {moment: _under(f"{step}/{moment}/", arrays) for moment in moments}
    weights, statistics = (_under(f"{step}/{kind}/", arrays) for kind in ("weights", "statistics"))
    return State(step, weights, by_moment, statistics)


def _under(prefix: str, arrays: Tensors) -> Tensors:
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
