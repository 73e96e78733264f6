"""Opening the MLflow store of a results folder, and finding things in it."""

import os
import re
import sqlite3
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy import create_engine
from sqlalchemy.exc import SQLAlchemyError

from lockstep.errors import LockstepError, first_cause
from lockstep.interrupts import uninterrupted
from lockstep.tracking.database import ARTIFACTS_TAG, created_whole, follow_the_folder

DATABASE = "mlflow.db"
SECONDS_TO_ANSWER = 5
DATABASE_SERVERS = ("postgresql", "mysql", "mssql")


class StoreError(LockstepError):
    def __init__(self, place: str, cause: str) -> None:
        super().__init__(place, cause)
        self.place, self.cause = place, cause

    def __str__(self) -> str:
        return f"{self.place} can't be used: {self.cause}."


class Store:
    """Use one within `store_errors`."""

    def __init__(self, results: Path) -> None:
        database = results / DATABASE
        # Unquoted, a ? or a %20 in the folder's name would open some other database.
        own = f"sqlite:///{quote(database.as_posix(), safe='/:')}"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or own
        self.is_server = self.uri.startswith(("http://", "https://"))
        self.artifacts = results / "artifacts"
        # Two commands that met a new store together would both create its tables.
        self._lock = FileLock(results / "mlflow.lock")
        if self.is_server or self.uri.startswith(DATABASE_SERVERS):
            self._await_an_answer()
        with self._lock, uninterrupted():
            if self.uri != own:
                self.client = MlflowClient(self.uri)
                return
            with created_whole(database):
                self.client = MlflowClient(self.uri)
            follow_the_folder(database, self.artifacts.as_uri())

    def _await_an_answer(self) -> None:
        """MLflow would wait for minutes, and a name that doesn't resolve obeys no timeout."""
        answer: Future[None] = Future()

        def ask() -> None:
            try:
                if self.is_server:
                    MlflowClient(self.uri).search_experiments(max_results=1)
                else:
                    create_engine(self.uri).connect().close()
                answer.set_result(None)
            except Exception as error:
                answer.set_exception(MlflowException(first_cause(error)))

        Thread(target=ask, daemon=True).start()
        try:
            answer.result(SECONDS_TO_ANSWER)
        except TimeoutError:
            raise MlflowException(f"no answer within {SECONDS_TO_ANSWER} s") from None

    def experiment(self, name: str) -> str:
        """The id of the experiment with this name, which is created if need be."""
        if name == "Default":  # MLflow's own, which keeps its artifacts elsewhere
            name = "Default table"
        with self._lock:
            found = self.client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active":
                return found.experiment_id
            if found:  # a deleted experiment keeps its name, and only an active one can be renamed
                self.client.restore_experiment(found.experiment_id)
                self.client.rename_experiment(found.experiment_id, f"{name}-{found.experiment_id}")
                self.client.delete_experiment(found.experiment_id)
            try:
                return self._create_experiment(name)
            except MlflowException as error:  # another machine, which the lock doesn't hold back
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        return self.experiment(name)

    def _create_experiment(self, name: str) -> str:
        if self.is_server:
            return self.client.create_experiment(name)
        tags = {ARTIFACTS_TAG: self.artifacts.as_uri()}
        return self.client.create_experiment(name, (self.artifacts / name).as_uri(), tags)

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
def store_errors(results: Path) -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        uri = os.environ.get("MLFLOW_TRACKING_URI") or str(results / DATABASE)
        place, cause = map(without_password, (uri, first_cause(error)))
        raise StoreError(f"The MLflow store {place}", cause) from None


def without_password(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
