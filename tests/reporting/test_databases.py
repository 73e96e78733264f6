"""A database that is older, shared, deleted or behind a password."""

import logging
import shutil
import socket
import sqlite3
from contextlib import closing
from unittest.mock import Mock
from urllib.parse import quote, quote_plus

import pytest
from alembic.command import upgrade
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from sqlalchemy import create_engine
from support import assert_whole, logged_runs

from lockstep.app.cli.main import main
from lockstep.errors import StoreError
from lockstep.reporting.tracking.publish import find_run_folder
from lockstep.reporting.tracking.store import Store, store_errors
from lockstep.reporting.tracking.views import latest_pages
from lockstep.results.storage.records import write_format

pytestmark = pytest.mark.usefixtures("no_drawing")

QUICK = "impl=scratch train.epochs=1"
MLFLOW_2_22 = "0584bdc529eb"  # the last migration of that version
PASSWORDS = [
    "Zq7/Wx9",
    "Zq7@Wx9",
    "Zq7#Wx9",
    "Zq7?Wx9",
    "Zq7 Wx9",
    "Zq7&Wx9=",
    "Zq7@Wx9/k:?pwd=Vy3",
]


def execute(database, statement):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture(scope="module")
def older_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("older") / "mlflow.db"
    Base.metadata.create_all(create_engine(f"sqlite:///{file}"))
    upgrade(_get_alembic_config(f"sqlite:///{file}"), MLFLOW_2_22)
    columns = "experiment_id, name, artifact_location, lifecycle_stage"
    execute(file, f"INSERT INTO experiments ({columns}) VALUES (7, 'thesis', '/none', 'active')")
    return file


@pytest.fixture
def ui(results, monkeypatch):
    """Run `ui` up to the point where it would serve, and return its exit status."""
    monkeypatch.setattr("lockstep.reporting.tracking.server.serve", Mock())
    return lambda: main(["ui", "--results", str(results), "--port", "0"])


@pytest.mark.parametrize("name", ["theirs.db", "results/mlflow.db"])
def test_an_older_database_that_is_named_is_refused_and_left_alone(
    command, ui, older_database, results, tmp_path, monkeypatch, capsys, name
):
    write_format(results)
    file = shutil.copy(older_database, tmp_path / name)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{file}")
    with pytest.raises(StoreError, match="Take a backup of your database, then run 'mlflow db up"):
        command(QUICK)
    assert ui() == 1
    assert f"found version {MLFLOW_2_22}" in capsys.readouterr().err
    assert file.read_bytes() == older_database.read_bytes()
    assert not (results / "runs").exists()


def test_the_folders_database_is_backed_up_and_then_migrated(command, older_database, results):
    write_format(results)
    shutil.copy(older_database, results)
    (results / "mlflow.db.backup1").write_text("an earlier backup")
    command(QUICK)
    backup = results / "mlflow.db.backup2"
    assert f"Its backup is {backup}" in command.printed
    assert execute(backup, "SELECT * FROM alembic_version") == [(MLFLOW_2_22,)]
    assert execute(backup, "SELECT name FROM experiments") == [("thesis",)]
    assert (results / "mlflow.db.backup1").read_text() == "an earlier backup"
    assert Store(results).client.get_experiment("7").name == "thesis"
    assert_whole(results, parents=1)


def test_a_database_that_cannot_be_migrated_is_left_alone(command, empty_store, results):
    write_format(results)
    file = results / "mlflow.db"
    shutil.copy(empty_store, file)
    execute(file, "UPDATE alembic_version SET version_num = 'from_the_future'")
    before = file.read_bytes()
    assert command(QUICK, status=1).runs
    assert "Upgrade Lockstep if that version is newer" in command.printed
    assert (file.read_bytes(), list(results.glob("*backup*"))) == (before, [])


@pytest.mark.parametrize("escape", [str, quote_plus], ids=["as typed", "escaped"])
@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:{password}@{host}/runs",
        "postgresql://me@{host}/runs?password={password}",
        "postgresql://{host}/runs?user=me&password={password}&sslmode=require",
        "mysql+pymysql://{host}/runs?passwd={password}",
        "mssql+pyodbc:///?odbc_connect=Server={host};PWD={{{password}}};UID=me",
        "mssql+pyodbc:///?odbc_connect=Server%3D{host}%3BPWD%3D{password}",
        "http://me:{password}@{host}",
        "postgres://me:{password}@{host}/runs",
        "me:{password}@{host}/runs",
    ],
)
def test_no_part_of_a_password_is_shown(results, monkeypatch, form, escape):
    """Nothing connects: a stand-in library raises an error that repeats the address."""

    def fail(uri):
        raise ValueError(f"Bad address {uri}, also known as {quote(uri)} or {uri.lower()}")

    for name in ("database.create_sqlalchemy_engine", "store.MlflowClient"):
        monkeypatch.setattr(f"lockstep.reporting.tracking.{name}", fail)
    for password in PASSWORDS:
        uri = form.format(password=escape(password), host="127.0.0.1:1")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        with pytest.raises(StoreError) as error, store_errors(results):
            Store(results)
        message = str(error.value).lower()
        assert not [part for part in ("zq7", "wx9", "vy3") if part in message], uri
        if escape is quote_plus and "://" in uri:
            assert "bad address" in message, "a well-formed address should be tried"


@pytest.mark.parametrize(
    "uri",
    [
        "http://me:Zq7/Wx9@127.0.0.1:1",
        "postgresql://me:Zq7@Wx9@127.0.0.1:1/runs",
        "postgresql://me:Zq7@Wx9/a@127.0.0.1:1/runs",
        "postgresql://127.0.0.1:1/runs?password=Zq7@Wx9",
    ],
)
def test_a_password_that_would_be_taken_for_a_host_is_sent_nowhere(results, monkeypatch, uri):
    monkeypatch.setattr(Store, "_check_reachable", lambda self: pytest.fail("It would connect."))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(StoreError, match="write @ as %40, / as %2F"):
        Store(results)


def test_a_password_reaches_no_log_and_no_file(command, ui, results, monkeypatch, capsys):
    command(QUICK)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = "{}:{}".format(*closed.getsockname())
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:Zq7%2FWx9@{host}")
        assert ui() == 1
    logging.getLogger("mlflow.store").warning("Logging in with %s", "Zq7/Wx9")
    printed = capsys.readouterr().err
    assert f"error: The MLflow store http://{host} can't be used" in printed
    assert "Logging in with ***" in printed

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{results}/mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", "Zq7/Wx9")
    monkeypatch.setattr("mlflow.MlflowClient.log_batch", Mock(side_effect=ValueError("No Zq7/Wx9")))
    command(QUICK, status=1)
    assert "No ***" in command.printed
    assert "Zq7" not in printed + command.printed
    assert not [f for f in results.rglob("*") if f.is_file() and b"Zq7/Wx9" in f.read_bytes()]


@pytest.mark.parametrize("in_results_folder", [False, True])
def test_each_user_of_a_database_keeps_their_own_artifacts(
    command, results, tmp_path, empty_store, monkeypatch, in_results_folder
):
    theirs = tmp_path / "theirs"
    database = (results if in_results_folder else tmp_path) / "mlflow.db"
    write_format(results)
    shutil.copy(empty_store, database)

    def log(folder, line):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
        if in_results_folder and folder == results:
            monkeypatch.delenv("MLFLOW_TRACKING_URI")
        command(f"{QUICK} {line} results={folder}")

    log(results, "dataset=titanic")
    log(theirs, "dataset=titanic")
    log(theirs, "dataset=wine")
    log(results, "dataset=wine")
    _artifact_repos_cache.clear()
    runs = assert_whole(results, parents=4)
    assert len({run.info.experiment_id for run in runs}) == 2
    for run, folder in zip(runs, (results, theirs, theirs, results), strict=True):
        assert run.info.artifact_uri.startswith(f"{folder.as_uri()}/artifacts/")
        assert len(list(folder.glob("artifacts/*/*/artifacts/weights.npz"))) == 2


def test_a_deleted_store_is_filled_again_but_a_deleted_run_is_not(command, ui, results):
    command(f"{QUICK} seeds=2")
    command(f"{QUICK} dataset=wine")
    command(f"{QUICK} dataset=diabetes")
    client, (*_, wine, diabetes) = logged_runs(results)
    client.delete_run(wine.info.run_id)
    client.delete_experiment(diabetes.info.experiment_id)
    # The first release left no tag on the default experiment.
    execute(results / "mlflow.db", "DELETE FROM experiment_tags WHERE experiment_id = 0")
    assert ui() == 0
    assert_whole(results, parents=1, children=2)

    (results / "mlflow.db").unlink()
    assert ui() == 0
    runs = logged_runs(results)[1]
    assert [run.info.status for run in runs] == ["FINISHED"] * 5
    assert sum("mlflow.note.content" in run.data.tags for run in runs) == 3
    assert not list(results.glob("runs/*/*/unlogged*"))


def test_a_database_error_is_reported_once_without_a_traceback(command, results, capsys):
    command(QUICK)
    store = Store(results)
    execute(results / "mlflow.db", "DROP TABLE experiment_tags")
    with pytest.raises(StoreError, match="no such table"), store_errors(results):
        store.client.search_experiments()
    assert capsys.readouterr().err == ""


def test_a_damaged_database_says_how_to_recover(results):
    write_format(results)
    (results / "mlflow.db").write_text("not a database" * 100)
    with pytest.raises(StoreError, match="To recover, move the file away"), store_errors(results):
        Store(results)


def test_a_run_is_found_behind_a_thousand_newer_experiments(command, results):
    [run] = command(QUICK).runs
    [logged] = logged_runs(results)[1]
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)"
    insert = "INSERT INTO experiments (name, lifecycle_stage, creation_time)"
    execute(results / "mlflow.db", f"{numbers} {insert} SELECT i, 'active', 9e12 FROM n")
    assert find_run_folder(results, logged.info.run_id) == run.name
    assert f"/experiments/{logged.info.experiment_id}/" in latest_pages(Store(results))["Scores"]
