"""The two things that MLflow's own SQLite database needs done for it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

ARTIFACTS_TAG = "lockstep.artifacts"  # on an experiment: the folder that its paths begin with
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


@contextmanager
def created_whole(database: Path) -> Iterator[None]:
    """MLflow can never open a database whose creation was cut short, so that one is begun again.
    It holds no run: nothing is logged while the mark stands."""
    mark = database.with_suffix(".creating")
    if mark.exists():
        database.unlink(missing_ok=True)
    if not database.exists():
        mark.touch()
    yield
    mark.unlink(missing_ok=True)


def follow_the_folder(database: Path, artifacts: str) -> None:
    """MLflow stores absolute paths. A moved folder would show no artifacts, and a copied one would
    write to the original."""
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
