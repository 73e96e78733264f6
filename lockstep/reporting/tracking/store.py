"""Opening the MLflow store of a results folder, and finding things in it."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import create_sqlalchemy_engine
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import Engine

from lockstep.core.interrupts import uninterrupted
from lockstep.errors import BadInput, LockstepError, root_cause
from lockstep.reporting.tracking.database import (
    ARTIFACTS_TAG,
    SHARED_ARTIFACTS_TAG,
    is_new_to_lockstep,
    restart_if_unfinished,
    set_artifact_location,
    sqlite_uri,
    update_artifact_paths,
)
from lockstep.reporting.tracking.migration import has_tables, migrate_with_backup, version_mismatch
from lockstep.reporting.tracking.names import escape_for_store, experiment_name, folder_name
from lockstep.reporting.tracking.passwords import (
    hide_password_in_logs,
    redact_address,
    redact_password,
    would_be_misread,
)
from lockstep.results.storage.unlogged import mark_all_unlogged

DATABASE = "mlflow.db"
SECONDS_TO_ANSWER = 5
DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
EXPERIMENTS_PER_PAGE = 1000


class StoreError(LockstepError):
    def __init__(self, place: str, cause: str) -> None:
        super().__init__(place, cause)
        self.place, self.cause = place, cause

    def __str__(self) -> str:
        return f"{self.place} can't be used: {self.cause}."


class Store:
    """Use one within `store_errors`."""

    def __init__(self, results: Path) -> None:
        hide_password_in_logs()
        self.results, self.artifacts = results, results / "artifacts"
        self._database = results / DATABASE
        self._given = os.environ.get("MLFLOW_TRACKING_URI", "")
        self.is_server = self._given.startswith(("http://", "https://"))
        self._require_usable_addresses()
        self.uri = self._given or sqlite_uri(self._database)
        if self.is_server or self.uri.startswith(DATABASE_SERVERS):
            self._await_an_answer()
        # Two commands that met a new store together would both create its tables.
        self._lock = FileLock(results / "mlflow.lock")
        with self._lock, uninterrupted():
            self._engine: Engine | None = None
            if self.uri.startswith(("sqlite", *DATABASE_SERVERS)):
                # This is the engine that MLflow shares within the process. Getting it opens no
                # store, and so migrates nothing.
                self._engine = SqlAlchemyStore._get_or_create_engine(self.uri)
            self._is_own = self._engine is not None and _opens(self._engine, self._database)
            if self._engine and self._is_own:
                self._prepare_own_database(self._engine)
            elif self._engine:
                self._require_this_version(self._engine)
            self.client = MlflowClient(self.uri)

    def _require_usable_addresses(self) -> None:
        if would_be_misread(self._given):
            raise StoreError(
                _title(self.results),
                "a part of its password could be taken for the host. The form is "
                "SCHEME://USER:PASSWORD@HOST/NAME. Within a part, write @ as %40, / as %2F, "
                "? as %3F and # as %23",
            )
        if not self.is_server and (shown := escape_for_store(str(self.results))) != str(
            self.results
        ):
            raise BadInput(
                f"MLflow can't keep files in {shown}, since the path is not UTF-8. "
                "Rename the folder, or choose another with results=FOLDER."
            )

    def _prepare_own_database(self, engine: Engine) -> None:
        engine.dispose()  # its connections may be to a file that has been deleted since
        with restart_if_unfinished(self._database):
            if self._given:
                self._require_this_version(engine)
            elif version_mismatch(engine):
                self._migrate()
            if not has_tables(engine):  # the client creates them only once in a process
                SqlAlchemyStore(self.uri, self.artifacts.as_uri())
        if is_new_to_lockstep(engine):
            mark_all_unlogged(self.results)
        update_artifact_paths(self._database, self.artifacts.as_uri())

    def _migrate(self) -> None:
        try:
            migrate_with_backup(self._database)
        except Exception as error:
            raise StoreError(
                _title(self.results),
                f"another version of MLflow made it, and migrating it failed ({cause_of(error)}). "
                "It was left as it is. Upgrade Lockstep if that version is newer, or move the file "
                "away to have a new one filled from the results folder",
            ) from None

    def _require_this_version(self, engine: Engine) -> None:
        if advice := version_mismatch(engine):
            cause = "another version of MLflow made it, so it was left as it is. MLflow says: "
            raise StoreError(_title(self.results), cause + advice.rstrip("."))

    def _await_an_answer(self) -> None:
        """MLflow would wait for minutes, and a name that doesn't resolve obeys no timeout."""
        answer: Future[None] = Future()

        def ask() -> None:
            try:
                if self.is_server:
                    MlflowClient(self.uri).search_experiments(max_results=1)
                else:
                    create_sqlalchemy_engine(self.uri).connect().close()
                answer.set_result(None)
            except Exception as error:
                answer.set_exception(MlflowException(root_cause(error)))

        Thread(target=ask, daemon=True).start()
        try:
            answer.result(SECONDS_TO_ANSWER)
        except TimeoutError:
            raise MlflowException(f"no answer within {SECONDS_TO_ANSWER} s") from None

    def require_an_answer(self) -> None:
        """Raise an error if the store as a whole is out of reach."""
        self.client.search_experiments(max_results=1)

    def experiment(self, dataset: str) -> Experiment:
        """Return the experiment for a data set's name. It is created if need be."""
        name = experiment_name(dataset)
        found = self._experiment_called(name)
        if self.is_server and _uses_a_results_folder(found):
            # Someone logged to the server's database directly, and their folder is theirs alone.
            return self._experiment_called(f"{name} server")
        return found

    def _experiment_called(self, name: str) -> Experiment:
        with self._lock:
            found = self.client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active":
                return found
            if found:  # a deleted experiment keeps its name, and only an active one can be renamed
                self.client.restore_experiment(found.experiment_id)
                self.client.rename_experiment(found.experiment_id, f"{name}-{found.experiment_id}")
                self.client.delete_experiment(found.experiment_id)
            try:
                return self.client.get_experiment(self._create_experiment(name))
            except MlflowException as error:  # another machine, which the lock doesn't hold back
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        return self._experiment_called(name)

    def _create_experiment(self, name: str) -> str:
        if self.is_server:
            return self.client.create_experiment(name)
        tags = {ARTIFACTS_TAG if self._is_own else SHARED_ARTIFACTS_TAG: self.artifacts.as_uri()}
        location = (self.artifacts / folder_name(name)).as_uri()
        return self.client.create_experiment(name, location, tags)

    def keep_artifacts_here(self, experiment: Experiment, run: Run) -> None:
        """Give a run its place in this results folder, before anything is logged there. An
        experiment that Lockstep did not create keeps the location that its owner chose."""
        if self._engine and _uses_a_results_folder(experiment):
            folder = self.artifacts / folder_name(experiment.name) / run.info.run_id / "artifacts"
            if folder.as_uri() != run.info.artifact_uri:
                set_artifact_location(self._engine, run.info.run_id, folder.as_uri())

    def newest(
        self, condition: str, experiment: str | None = None, deleted_too: bool = False
    ) -> Run | None:
        """The newest run that meets a condition in MLflow's search syntax."""
        view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
        found = [
            run
            for page in ([[experiment]] if experiment else self._pages_of_experiments())
            for run in self.client.search_runs(
                page, condition, view, max_results=1, order_by=["attributes.start_time DESC"]
            )
        ]
        return max(found, key=lambda run: run.info.start_time or 0, default=None)

    def _pages_of_experiments(self) -> Iterator[list[str]]:
        token = None
        while True:
            page = self.client.search_experiments(
                max_results=EXPERIMENTS_PER_PAGE, page_token=token
            )
            yield [each.experiment_id for each in page]
            if not (token := page.token):
                return


@contextmanager
def store_errors(results: Path) -> Iterator[None]:
    """Turn any failure of MLflow, a driver or a plug-in into a message without the password."""
    try:
        yield
    except LockstepError:
        raise
    except Exception as error:
        cause = cause_of(error)
        is_damaged = cause in ("database disk image is malformed", "file is not a database")
        if is_damaged and not os.environ.get("MLFLOW_TRACKING_URI"):
            cause += ". Move it away, and a new one is filled from the results folder"
        raise StoreError(_title(results), cause) from None


def cause_of(error: Exception) -> str:
    """Return what went wrong, in a form that is safe to print and to store."""
    return escape_for_store(redact_password(root_cause(error))) or type(error).__name__


def _title(results: Path) -> str:
    given = os.environ.get("MLFLOW_TRACKING_URI")
    return f"The MLflow store {redact_address(given) if given else results / DATABASE}"


def _opens(engine: Engine, database: Path) -> bool:
    file = engine.url.database if engine.name == "sqlite" else None
    return file is not None and Path(file).resolve() == database.resolve()


def _uses_a_results_folder(experiment: Experiment) -> bool:
    return bool({ARTIFACTS_TAG, SHARED_ARTIFACTS_TAG} & experiment.tags.keys())
