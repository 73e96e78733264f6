"""Databases that another version of MLflow made.

MLflow migrates an older database as it opens it, and the older MLflow then can't read it. So the
version is checked first. Only Lockstep's own store is ever migrated, and it is backed up before.
"""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.db
from alembic.migration import MigrationContext
from mlflow.exceptions import MlflowException
from mlflow.store.db.utils import _verify_schema
from sqlalchemy import Engine, inspect

from lockstep.errors import warn
from lockstep.reporting.tracking.database import sqlite_uri
from lockstep.results.storage.records import atomic_write

_accepted_versions: set[str] = set()  # MLflow reads all its migration scripts for each check


def has_tables(engine: Engine) -> bool:
    return bool({"alembic_version", "experiments"} & set(inspect(engine).get_table_names()))


def version_mismatch(engine: Engine) -> str | None:
    """Return MLflow's advice if the database has the tables of another version. It only reads."""
    if not has_tables(engine):
        return None
    with engine.connect() as connection:
        version = str(MigrationContext.configure(connection).get_current_heads())
    if version not in _accepted_versions:
        try:
            _verify_schema(engine)
        except MlflowException as error:
            return error.message
        _accepted_versions.add(version)
    return None


def migrate_with_backup(database: Path) -> None:
    """A copy is migrated, so that a migration that fails or is killed leaves the store alone."""
    with TemporaryDirectory(
        prefix=".migrating-", dir=database.parent, ignore_cleanup_errors=True
    ) as folder:
        migrated = Path(folder, database.name)
        _copy(database, migrated)
        mlflow.db.commands.main(["upgrade", sqlite_uri(migrated)], standalone_mode=False)
        backup = _free_backup_name(database)
        with atomic_write(backup) as draft:
            _copy(database, draft)
        _copy(migrated, database)
    warn(f"Migrated {database} to this version of MLflow. The old database is kept as {backup}.")


def _free_backup_name(database: Path) -> Path:
    number = 1
    while (backup := database.with_name(f"{database.name}.backup{number}")).exists():
        number += 1
    return backup


def _copy(source: Path, target: Path) -> None:
    """SQLite does this in one transaction, and waits for other processes."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
