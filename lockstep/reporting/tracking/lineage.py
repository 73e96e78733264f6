"""Logging a run's data set and its model, which fill the Dataset and Models columns of the UI."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput
from mlflow.entities import Run as LoggedRun

from lockstep.reporting.tracking.names import escape_for_store
from lockstep.reporting.tracking.pyfunc import save_pyfunc
from lockstep.reporting.tracking.store import Store
from lockstep.results.run import RunMetadata

MAX_DATASET_NAME, DIGEST_LENGTH = 500, 8
MODEL_NAME = "model"


def log_dataset(store: Store, run_id: str, metadata: RunMetadata) -> None:
    """Log the data set's name, hash and origin, and none of its cells."""
    settings = metadata.settings["dataset"]
    source: dict[str, object] = {"tags": {}}
    source_type = "code"
    if "path" in settings:
        source_type, source = "local", {"uri": escape_for_store(settings["path"])}
    elif "url" in settings:
        source_type, source = "http", {"url": settings["url"]}
    name = escape_for_store(settings["name"], MAX_DATASET_NAME)
    dataset = Dataset(name, metadata.data_sha256[:DIGEST_LENGTH], source_type, json.dumps(source))
    context = InputTag("mlflow.data.context", "training")
    with store.lock:  # two commands that add the same data set at once would collide
        store.client.log_inputs(run_id, [DatasetInput(dataset, [context])])


def log_model(store: Store, logged: LoggedRun, members: list[Path], register: bool) -> None:
    """Log the model as the run's artifact. With `register`, also list it among MLflow's models."""
    client, run_id = store.client, logged.info.run_id
    with TemporaryDirectory() as folder:
        save_pyfunc(Path(folder), members, run_id)
        client.log_artifacts(run_id, folder, MODEL_NAME)
        if not register or (logged.outputs and logged.outputs.model_outputs):
            return
        model_id = client.create_logged_model(
            logged.info.experiment_id, MODEL_NAME, run_id
        ).model_id
        if not store.point_model_at_run(model_id, run_id, MODEL_NAME):
            client.log_model_artifacts(model_id, folder)
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
