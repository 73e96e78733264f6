"""Opening the MLflow store of a results folder, and finding experiments and runs in it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy import Engine

from lockstep.core.interrupts import uninterrupted
from lockstep.errors import BadInput, LockstepError, StoreError, root_cause, warn
from lockstep.reporting.tracking import database, passwords
from lockstep.reporting.tracking.database import ARTIFACTS_TAG, SHARED_ARTIFACTS_TAG
from lockstep.reporting.tracking.names import escape_for_store, experiment_name, folder_name
from lockstep.results.storage.unlogged import mark_all_unlogged

DATABASE_FILE = "mlflow.db"
CONNECT_TIMEOUT = 5  # seconds
PAGE_SIZE = 1000
REBUILD_HINT = "move the file away, and Lockstep will rebuild it from the results folder"


def store_error(results: Path, cause: str) -> StoreError:
    uri = passwords.tracking_uri()
    location = passwords.redact_address(uri) if uri else results / DATABASE_FILE
    return StoreError(f"The MLflow store {location}", cause)


class Store:
    """The store at `MLFLOW_TRACKING_URI`, or the folder's own. Use it inside `store_errors`."""

    def __init__(self, results: Path) -> None:
        passwords.hide_password_in_logs()
        self.results, self.artifacts = results, results / "artifacts"
        self._own_file = results / DATABASE_FILE
        self._experiments: dict[str, Experiment] = {}
        self._env_uri = passwords.tracking_uri()
        self.is_server = self._env_uri.startswith(("http://", "https://"))
        self._check_addresses()
        self.uri = self._env_uri or database.sqlite_uri(self._own_file)
        if self.is_server or self.uri.startswith(database.DATABASE_SERVERS):
            self._check_reachable()
        # Without the lock, two commands that open a new store would both create its tables.
        self.lock = FileLock(results / "mlflow.lock")
        with self.lock, uninterrupted():
            engine = self._engine = database.shared_engine(self.uri)
            file = engine.url.database if engine and engine.name == "sqlite" else None
            self._is_own = file is not None and Path(file).resolve() == self._own_file.resolve()
            if engine and self._is_own:
                self._prepare_own_database(engine)
            elif engine:
                self._check_version(engine)
            self.client = MlflowClient(self.uri)

    def _check_addresses(self) -> None:
        """Raise an error if MLflow would misread the tracking URI or the results folder's path."""
        if passwords.would_be_misread(self._env_uri):
            raise store_error(
                self.results,
                "part of its password could be mistaken for the host. Use the form "
                "SCHEME://USER:PASSWORD@HOST/NAME. In the user and password, write @ as %40, "
                "/ as %2F, ? as %3F and # as %23",
            )
        escaped = escape_for_store(str(self.results))
        if not self.is_server and escaped != str(self.results):
            raise BadInput(
                f"MLflow can't store files in {escaped}, since the path is not UTF-8. "
                "Rename the folder, or choose another with results=FOLDER."
            )

    def _check_reachable(self) -> None:
        """Raise an error unless the server or database answers within `CONNECT_TIMEOUT`."""
        outcome: Future[None] = Future()

        def connect() -> None:
            try:
                if self.is_server:
                    MlflowClient(self.uri).search_experiments(max_results=1)
                else:
                    database.try_connecting(self.uri)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(MlflowException(root_cause(error)))

        # In a thread, because MLflow would wait for minutes and a DNS lookup ignores timeouts.
        Thread(target=connect, daemon=True).start()
        try:
            outcome.result(CONNECT_TIMEOUT)
        except TimeoutError:
            raise MlflowException(f"no answer within {CONNECT_TIMEOUT} s") from None

    def _check_version(self, engine: Engine) -> None:
        """Refuse another version's database. A client would migrate it and lock out its owner."""
        if advice := database.version_mismatch(engine):
            cause = "it is from another version of MLflow, and was left unchanged. MLflow says: "
            raise store_error(self.results, cause + advice.rstrip("."))

    def _prepare_own_database(self, engine: Engine) -> None:
        """Create or migrate the folder's mlflow.db, and point its artifact paths at the folder."""
        engine.dispose()  # its connections may be to a file that has since been deleted
        with database.restart_if_unfinished(self._own_file):
            if self._env_uri:  # a database that the user names is never migrated
                self._check_version(engine)
            elif database.version_mismatch(engine):
                self._migrate()
            if not database.has_tables(engine):
                database.create_tables(self.uri, self.artifacts.as_uri())
        if database.is_new_to_lockstep(engine):
            mark_all_unlogged(self.results)
        database.update_artifact_paths(self._own_file, self.artifacts.as_uri())

    def _migrate(self) -> None:
        try:
            backup = database.migrate_with_backup(self._own_file)
        except Exception as error:
            raise store_error(
                self.results,
                "it is from another version of MLflow, and migrating it failed "
                f"({describe_error(error)}). It was left unchanged. "
                f"Upgrade Lockstep if that version is newer. Otherwise {REBUILD_HINT}",
            ) from None
        warn(f"Migrated {self._own_file} to this version of MLflow. Its backup is {backup}.")

    def get_or_create_experiment(self, name: str) -> Experiment:
        """Return the experiment for a data set's or a user's name, creating it if needed."""
        name = experiment_name(name)
        if name not in self._experiments:
            experiment = self._active_experiment(name)
            if self.is_server and _uses_results_folder(experiment):
                # Someone logged directly to the server's database. Stay out of their folder.
                experiment = self._active_experiment(f"{name} server")
            self._experiments[name] = experiment
        return self._experiments[name]

    def forget_experiments(self) -> None:
        self._experiments.clear()

    def _active_experiment(self, name: str) -> Experiment:
        """Return the experiment of this name, creating it if it is missing or was deleted."""
        with self.lock:
            existing = self.client.get_experiment_by_name(name)
            if existing and existing.lifecycle_stage == "active":
                return existing
            if existing:  # a deleted experiment keeps its name, and must be active to be renamed
                deleted_id = existing.experiment_id
                self.client.restore_experiment(deleted_id)
                self.client.rename_experiment(deleted_id, f"{name}-{deleted_id}")
                self.client.delete_experiment(deleted_id)
            try:
                return self.client.get_experiment(self._create_experiment(name))
            except MlflowException as error:  # the lock doesn't stop another machine creating it
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        return self._active_experiment(name)

    def _create_experiment(self, name: str) -> str:
        if self.is_server:
            return self.client.create_experiment(name)
        tags = {ARTIFACTS_TAG if self._is_own else SHARED_ARTIFACTS_TAG: self.artifacts.as_uri()}
        location = (self.artifacts / folder_name(name)).as_uri()
        return self.client.create_experiment(name, location, tags)

    def keep_artifacts_here(self, experiment: Experiment, run: Run) -> None:
        """Send a run's artifacts to this results folder, if Lockstep created its experiment."""
        if self._engine and _uses_results_folder(experiment):
            folder = self.artifacts / folder_name(experiment.name) / run.info.run_id / "artifacts"
            if folder.as_uri() != run.info.artifact_uri:
                database.set_artifact_location(self._engine, run.info.run_id, folder.as_uri())

    def log_metrics(self, run_id: str, metrics: list[Metric], tags: Sequence[RunTag] = ()) -> None:
        """Log metrics that are sorted by step. A database takes the curves in one statement."""
        # That is ten times as fast as `log_batch`, which then only has to record the last values.
        last = {metric.key: metric for metric in metrics}
        earlier = [metric for metric in metrics if metric is not last[metric.key]]
        if earlier and self._engine and database.insert_metrics(self._engine, run_id, earlier):
            metrics = list(last.values())
        if metrics or tags:
            self.client.log_batch(run_id, metrics, tags=tags)

    def point_model_at_run(self, model_id: str, run_id: str, artifact: str) -> bool:
        """Let a logged model use a run's artifact as its files. A server doesn't allow that."""
        if self._engine:
            database.set_model_location(self._engine, model_id, run_id, artifact)
        return self._engine is not None

    def all_runs(
        self, query: str, experiment_id: str | None = None, view: int = ViewType.ACTIVE_ONLY
    ) -> Iterator[Run]:
        """Yield every run that matches an MLflow search, in one experiment or in all."""
        for ids in [[experiment_id]] if experiment_id else self._experiment_id_pages():
            token = None
            while True:
                page = self.client.search_runs(ids, query, view, PAGE_SIZE, page_token=token)
                yield from page
                if not (token := page.token):
                    break

    def newest_run(
        self, query: str, experiment_id: str | None = None, view: int = ViewType.ACTIVE_ONLY
    ) -> Run | None:
        """Return the newest run that matches an MLflow search, in one experiment or in all."""
        pages = [[experiment_id]] if experiment_id else self._experiment_id_pages()
        order = ["attributes.start_time DESC"]
        runs: list[Run] = []
        for page in pages:
            runs += self.client.search_runs(page, query, view, max_results=1, order_by=order)
        return max(runs, key=lambda run: run.info.start_time or 0, default=None)

    def _experiment_id_pages(self) -> Iterator[list[str]]:
        token = None
        while True:
            page = self.client.search_experiments(max_results=PAGE_SIZE, page_token=token)
            yield [experiment.experiment_id for experiment in page]
            if not (token := page.token):
                return


@contextmanager
def store_errors(results: Path) -> Iterator[None]:
    """Turn any failure of MLflow, a driver or a plug-in into a `StoreError` with no password."""
    try:
        yield
    except LockstepError:
        raise
    except Exception as error:
        cause = describe_error(error)
        is_damaged = cause in ("database disk image is malformed", "file is not a database")
        if is_damaged and not passwords.tracking_uri():
            cause += f". To recover, {REBUILD_HINT}"
        raise store_error(results, cause) from None


def describe_error(error: Exception) -> str:
    """Return an error's root cause, in a form that is safe to print and to store."""
    return escape_for_store(passwords.redact_password(root_cause(error))) or type(error).__name__


def _uses_results_folder(experiment: Experiment) -> bool:
    return ARTIFACTS_TAG in experiment.tags or SHARED_ARTIFACTS_TAG in experiment.tags
