"""What Lockstep has to do in MLflow's database itself, since MLflow has no call for it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Engine, text

# Lockstep's experiments have one of these tags, which holds the folder that their paths begin with.
ARTIFACTS_TAG = "lockstep.artifacts"  # in the folder's own store, whose paths follow the folder
SHARED_ARTIFACTS_TAG = "lockstep.shared_artifacts"  # in any other database
DEFAULT_EXPERIMENT = 0
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def sqlite_uri(database: Path) -> str:
    """Unquoted, a ? or a %20 in the folder's name would open some other database."""
    return f"sqlite:///{quote(database.as_posix(), safe='/:')}"


@contextmanager
def restart_if_unfinished(database: Path) -> Iterator[None]:
    """MLflow can never open a database whose creation was cut short, so that one is begun again.
    It holds no run: nothing is logged while the mark stands."""
    mark = database.with_suffix(".creating")
    if mark.exists():
        database.unlink(missing_ok=True)
    if not database.exists() or database.stat().st_size == 0:  # connecting leaves an empty file
        mark.touch()
    yield
    mark.unlink(missing_ok=True)


def is_new_to_lockstep(engine: Engine) -> bool:
    """Return whether no results folder has opened this database as its own store yet."""
    query = text("SELECT 1 FROM experiment_tags WHERE key = :key")
    with engine.connect() as connection:
        return connection.execute(query, {"key": ARTIFACTS_TAG}).first() is None


def set_artifact_location(engine: Engine, run_id: str, location: str) -> None:
    """MLflow would keep all of an experiment's artifacts with whoever created the experiment."""
    update = text("UPDATE runs SET artifact_uri = :location WHERE run_uuid = :run_id")
    with engine.begin() as connection:
        connection.execute(update, {"location": location, "run_id": run_id})


def update_artifact_paths(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths. A moved folder would show no artifacts, and a copied one would
    write to the original. The default experiment's tag records where the folder is now."""
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        stale = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (old,) in connection.execute(stale, (ARTIFACTS_TAG, artifacts)).fetchall():
            for table, column in PATH_COLUMNS.items():
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old || '/') = 1",
                    {"old": old, "new": artifacts},
                )
            renew = "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?"
            connection.execute(renew, (artifacts, ARTIFACTS_TAG, old))
        tagged = "SELECT 1 FROM experiment_tags WHERE key = ? AND experiment_id = ?"
        if not connection.execute(tagged, (ARTIFACTS_TAG, DEFAULT_EXPERIMENT)).fetchone():
            tag = "INSERT INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, ?)"
            connection.execute(tag, (ARTIFACTS_TAG, artifacts, DEFAULT_EXPERIMENT))
