"""The models in a run's folder."""

from pathlib import Path

import numpy as np

from lockstep.errors import BadInput
from lockstep.models.member import METADATA_FILE, EnsembleMember, LayerConstants, ModelMetadata
from lockstep.models.model import Model
from lockstep.results.run import BUILT_IN_IMPLS, Run
from lockstep.results.storage.records import translate_read_errors, write_record
from lockstep.training.history import History
from lockstep.training.trial import Trial, TrialId

STOCK_CONSTANTS = {"keras_impl.native.fit": LayerConstants(norm_eps=1e-3, leak=0.2)}
ROWS_CHECKED = 256


def save_model_metadata(folder: Path, trial: Trial, history: History, trainer: str) -> None:
    """A user's implementation may have a forward pass of its own. Its weights then make no model,
    since Lockstep's would predict something else from them."""
    constants = STOCK_CONSTANTS.get(trainer, LayerConstants())
    metadata = ModelMetadata(trial.layout, trial.encoding, trial.data.target, trial.spec, constants)
    is_built_in = trainer.partition(".")[0] in [f"{name}_impl" for name in BUILT_IN_IMPLS]
    if is_built_in or _predicts_as_it_did(
        EnsembleMember("", metadata, history.weights), trial, history
    ):
        write_record(folder / METADATA_FILE, vars(metadata))


def member_folders(run: Run, trial_ids: list[TrialId] | None = None) -> list[Path]:
    """None, unless each of these trials has a model. By default they are all the run's."""
    folders = [run.folder / trial_id.name for trial_id in trial_ids or run.metadata.trial_ids]
    return folders if all((folder / METADATA_FILE).exists() for folder in folders) else []


def load_model(run: Run, trial_ids: list[TrialId] | None = None) -> Model:
    if folders := member_folders(run, trial_ids):
        with translate_read_errors(run.folder):
            return Model.load(folders)
    if not run.finished:
        cause = "it didn't finish"
    elif run.diverged:
        cause = "its training diverged"
    elif "model" not in run.metadata.settings:
        cause = "baselines are only scored"
    else:
        cause = f"its files are gone, or {run.metadata.target} has a forward pass of its own"
    raise BadInput(f"The run {run.name} has no model: {cause}.")


def _predicts_as_it_did(member: EnsembleMember, trial: Trial, history: History) -> bool:
    data, tolerance = trial.data, np.finfo(trial.spec.precision).eps ** 0.5
    x = np.vstack([data.validation.x[:ROWS_CHECKED], data.test.x[:ROWS_CHECKED]])
    own = np.vstack(
        [history.validation_outputs[:ROWS_CHECKED], history.test_outputs[:ROWS_CHECKED]]
    )
    try:
        return not len(x) or np.allclose(member.outputs(x), own, tolerance, tolerance)
    except (KeyError, ValueError):  # its weights have other names or shapes
        return False
