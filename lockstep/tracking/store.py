"""Opening the MLflow store of a results folder, and finding things in it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from lockstep.errors import LockstepError
from lockstep.interrupts import uninterrupted

DATABASE = "mlflow.db"


def tracking_uri(results: Path) -> str:
    # Unquoted, a ? or a %20 in the folder's name would open some other database.
    default = f"sqlite:///{quote((results / DATABASE).as_posix(), safe='/:')}"
    return os.environ.get("MLFLOW_TRACKING_URI") or default


class Store:
    def __init__(self, results: Path) -> None:
        self.uri = tracking_uri(results)
        self.is_server = self.uri.startswith(("http://", "https://"))
        self.artifacts = results / "artifacts"
        # Two commands that met a new store together would both create its tables.
        self._lock = FileLock(results / "mlflow.lock")
        with self._lock, uninterrupted(), _created_whole(results / DATABASE):
            self.client = MlflowClient(self.uri)

    def experiment(self, name: str) -> str:
        """The id of the experiment with this name, which is created if need be."""
        with self._lock:
            found = self.client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active":
                return found.experiment_id
            if found:  # a deleted experiment keeps its name, and only an active one can be renamed
                self.client.restore_experiment(found.experiment_id)
                self.client.rename_experiment(found.experiment_id, f"{name}-{found.experiment_id}")
                self.client.delete_experiment(found.experiment_id)
            location = None if self.is_server else (self.artifacts / name).as_uri()
            return self.client.create_experiment(name, location)

    def newest(
        self, condition: str, experiment: str | None = None, deleted_too: bool = False
    ) -> Run | None:
        """The newest run that meets a condition in MLflow's search syntax."""
        if experiment:
            experiments = [experiment]
        else:
            experiments = [each.experiment_id for each in self.client.search_experiments()]
        found = self.client.search_runs(
            experiments,
            condition,
            ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY,
            max_results=1,
            order_by=["attributes.start_time DESC"],
        )
        return found[0] if found else None


@contextmanager
def _created_whole(database: Path) -> Iterator[None]:
    """MLflow can never open a database whose creation was cut short, so that one is begun again.
    It holds no run: nothing is logged while the mark stands."""
    mark = database.with_suffix(".creating")
    if mark.exists():
        database.unlink(missing_ok=True)
    if not database.exists():
        mark.touch()
    yield
    mark.unlink(missing_ok=True)


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        cause = str(error).strip().splitlines()[0]
        raise LockstepError(f"Can't use the MLflow store: {cause}") from None
