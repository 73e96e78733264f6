"""Saving and loading the models in a run's folder."""

from pathlib import Path

import numpy as np

from lockstep.core.implementations import implementation_of
from lockstep.errors import BadInput
from lockstep.models.member import METADATA_FILE, EnsembleMember, LayerConstants, ModelMetadata
from lockstep.models.model import Model
from lockstep.results.run import Run
from lockstep.results.storage.records import translate_read_errors, write_record
from lockstep.training.history import History
from lockstep.training.trial import Trial, TrialId

ROWS_CHECKED = 256


def save_model_metadata(folder: Path, trial: Trial, history: History, trainer: str) -> None:
    if member := trained_member(trial, history, trainer):
        write_record(folder / METADATA_FILE, vars(member.metadata))


def trained_member(trial: Trial, history: History, trainer: str) -> EnsembleMember | None:
    """Return a trial's model, unless it has none or its trainer has a forward pass of its own."""
    built_in, constants = implementation_of(trainer), LayerConstants()
    if built_in and trial.config.mode == "native":
        constants = LayerConstants(**built_in.constants)
    metadata = ModelMetadata(trial.layout, trial.encoding, trial.data.target, trial.spec, constants)
    member = EnsembleMember(trial.trial_id.name, metadata, history.weights)
    if history.weights and (built_in or _reproduces_outputs(member, trial, history)):
        return member
    return None


def member_folders(run: Run, trial_ids: list[TrialId] | None = None) -> list[Path]:
    """Return the folders of these trials (default: all), or [] if any of them has no model."""
    folders = [run.folder / trial_id.name for trial_id in trial_ids or run.metadata.trial_ids]
    return folders if all((folder / METADATA_FILE).exists() for folder in folders) else []


def load_model(run: Run, trial_ids: list[TrialId] | None = None) -> Model:
    """Load the model of these trials (default: all), or raise `BadInput` with the reason."""
    if folders := member_folders(run, trial_ids):
        with translate_read_errors(run.folder):
            return Model.load(folders)
    if not run.finished:
        cause = "it didn't finish"
    elif run.diverged:
        cause = "its training diverged"
    elif "model" not in run.metadata.settings:
        cause = "baselines are scored, but not saved"
    else:
        cause = f"its files are gone, or {run.metadata.target} has a forward pass of its own"
    raise BadInput(f"The run {run.name} has no model: {cause}.")


def _reproduces_outputs(member: EnsembleMember, trial: Trial, history: History) -> bool:
    """Return whether Lockstep's forward pass gives the outputs that the trainer recorded."""
    rows = slice(ROWS_CHECKED)
    x = np.vstack([trial.data.validation.x[rows], trial.data.test.x[rows]])
    recorded = np.vstack([history.validation_outputs[rows], history.test_outputs[rows]])
    tolerance = np.finfo(trial.spec.precision).eps ** 0.5
    try:
        return not len(x) or np.allclose(member.outputs(x), recorded, tolerance, tolerance)
    except (KeyError, ValueError):  # its weights have other names or shapes
        return False
