"""Direct access to MLflow's SQL database, for what `MlflowClient` can't do.

Every use of MLflow's private database code and of its tables is in this module.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.db
from alembic.migration import MigrationContext
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _verify_schema, create_sqlalchemy_engine
from mlflow.store.tracking.dbmodels.models import SqlMetric
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import URL, Engine, insert, inspect, make_url, text
from sqlalchemy.exc import IntegrityError

from lockstep.errors import BadInput
from lockstep.results.storage.records import atomic_write

DATABASE_SERVERS = ("postgresql", "mysql", "mssql")
# Each experiment that Lockstep creates has one of these tags, which holds its artifact root.
ARTIFACTS_TAG = "lockstep.artifacts"  # in a results folder's own mlflow.db; updated if it moves
SHARED_ARTIFACTS_TAG = "lockstep.shared_artifacts"  # in any other database
DEFAULT_EXPERIMENT = 0
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}

_verified_versions: set[str] = set()  # cached, since each check reads all the migration scripts

# MLflow logs the traceback of each database error before raising it. Lockstep reports it once.
logging.getLogger("mlflow.store.db.utils").addFilter(lambda record: not record.exc_info)


def sqlite_uri(database: Path) -> str:
    """Return the file's URI, or raise `BadInput` if SQLAlchemy would open another file."""
    uri = URL.create("sqlite", database=database.as_posix()).render_as_string()
    if make_url(uri).database != database.as_posix():
        raise BadInput(f"{database} has a ? in its path. Rename it, or install SQLAlchemy 2.1.")
    return uri


def try_connecting(uri: str) -> None:
    """Connect once, with MLflow's SSL settings but without its retries."""
    create_sqlalchemy_engine(uri).connect().close()


def shared_engine(uri: str) -> Engine | None:
    """Return the engine that MLflow's clients use for the URI, or None if it is not a database."""
    is_database = uri.startswith(("sqlite", *DATABASE_SERVERS))
    # Unlike creating a client, this does not migrate an older database.
    return SqlAlchemyStore._get_or_create_engine(uri) if is_database else None


def has_tables(engine: Engine) -> bool:
    return bool({"alembic_version", "experiments"} & set(inspect(engine).get_table_names()))


def create_tables(uri: str, artifact_root: str) -> None:
    """Create MLflow's tables and default experiment. A client does so only once in a process."""
    SqlAlchemyStore(uri, artifact_root)


@contextmanager
def restart_if_unfinished(database: Path) -> Iterator[None]:
    """Mark a new database as unfinished during the block, and delete one that was left that way."""
    # MLflow can't open a half-created database. It has no runs, since logging starts afterwards.
    marker = database.with_suffix(".creating")
    if marker.exists():
        database.unlink(missing_ok=True)
    if not database.exists() or database.stat().st_size == 0:  # connecting leaves an empty file
        marker.touch()
    yield
    marker.unlink(missing_ok=True)


def version_mismatch(engine: Engine) -> str | None:
    """Return MLflow's error message if another MLflow version made the tables. This only reads."""
    if not has_tables(engine):
        return None
    with engine.connect() as connection:
        version = str(MigrationContext.configure(connection).get_current_heads())
    if version not in _verified_versions:
        try:
            _verify_schema(engine)
        except MlflowException as error:
            return error.message
        _verified_versions.add(version)
    return None


def migrate_with_backup(database: Path) -> Path:
    """Migrate a SQLite file to this version of MLflow, and return the path of its backup."""
    # Migrate a copy, so that a migration that fails or is killed leaves the original intact.
    with TemporaryDirectory(
        prefix=".migrating-", dir=database.parent, ignore_cleanup_errors=True
    ) as folder:
        migrated = Path(folder, database.name)
        _copy_database(database, migrated)
        mlflow.db.commands.main(["upgrade", sqlite_uri(migrated)], standalone_mode=False)
        paths = (Path(f"{database}.backup{number}") for number in count(1))
        backup = next(path for path in paths if not path.exists())
        with atomic_write(backup) as draft:
            _copy_database(database, draft)
        _copy_database(migrated, database)
    return backup


def _copy_database(source: Path, target: Path) -> None:
    """Copy a SQLite database in one transaction, waiting for other processes that use it."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def is_new_to_lockstep(engine: Engine) -> bool:
    """Return whether no results folder has opened this database as its own store yet."""
    query = text("SELECT 1 FROM experiment_tags WHERE key = :key")
    with engine.connect() as connection:
        return connection.execute(query, {"key": ARTIFACTS_TAG}).first() is None


def insert_metrics(engine: Engine, run_id: str, metrics: list[Metric]) -> bool:
    """Add finite values to a run's history, or return False if it has any of them already."""
    rows = [
        {"key": m.key, "value": m.value, "timestamp": m.timestamp, "step": m.step} for m in metrics
    ]
    try:
        with engine.begin() as connection:
            connection.execute(insert(SqlMetric).values(run_uuid=run_id, is_nan=False), rows)
    except IntegrityError:
        return False
    return True


def set_artifact_location(engine: Engine, run_id: str, location: str) -> None:
    """Set one run's artifact location. MLflow's API sets one only for a whole experiment."""
    update = text("UPDATE runs SET artifact_uri = :location WHERE run_uuid = :run_id")
    with engine.begin() as connection:
        connection.execute(update, {"location": location, "run_id": run_id})


def set_model_location(engine: Engine, model_id: str, run_id: str, artifact: str) -> None:
    """Set a logged model's location to an artifact of its run, so its files are stored once."""
    select = text("SELECT artifact_uri FROM runs WHERE run_uuid = :run_id")
    update = text("UPDATE logged_models SET artifact_location = :location WHERE model_id = :id")
    with engine.begin() as connection:
        location = connection.execute(select, {"run_id": run_id}).scalar_one()
        connection.execute(update, {"location": f"{location}/{artifact}", "id": model_id})


def update_artifact_paths(database: Path, artifact_root: str) -> None:
    """Rewrite MLflow's absolute artifact paths if the results folder has been moved or copied."""
    # Otherwise a moved folder would show no artifacts, and a copy would write to the original.
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        stale = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (old_root,) in connection.execute(stale, (ARTIFACTS_TAG, artifact_root)).fetchall():
            for table, column in PATH_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old || '/') = 1",
                    {"old": old_root, "new": artifact_root},
                )
            update = "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?"
            connection.execute(update, (artifact_root, ARTIFACTS_TAG, old_root))
        # The default experiment's tag records the current root, even if there is no other.
        tagged = "SELECT 1 FROM experiment_tags WHERE key = ? AND experiment_id = ?"
        if not connection.execute(tagged, (ARTIFACTS_TAG, DEFAULT_EXPERIMENT)).fetchone():
            add_tag = "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
            connection.execute(add_tag, (ARTIFACTS_TAG, artifact_root, DEFAULT_EXPERIMENT))
