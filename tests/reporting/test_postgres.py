"""PostgreSQL as the store. `make test-postgres` starts a server of its own for these tests."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import pytest
from support import SLOW, WITH_FAULTS, assert_whole, logged_runs, shell, start, unavailable

from lockstep.reporting.tracking.store import Store
from lockstep.reporting.tracking.views import latest_pages

pytestmark = pytest.mark.long

PASSWORD, ESCAPED_PASSWORD = "p@ss/word", "p%40ss%2Fword"


@pytest.fixture
def postgres(monkeypatch):
    """Start a server on a free local port, and name it in MLFLOW_TRACKING_URI."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        unavailable("needs PostgreSQL's server, such as Debian's package postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            words = [Path(found[0]).with_name(program), "-D", "data", *arguments]
            subprocess.run(words, check=True, cwd=folder, user=user, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "me", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile", "password")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start")
        uri = f"postgresql+psycopg2://me:{ESCAPED_PASSWORD}@127.0.0.1:{port}/postgres"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        yield
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.usefixtures("postgres")
def test_sweeps_and_live_runs_are_logged_whole(results):
    common = ("train.epochs=40", "mlflow_experiment=team/churn", f"results={results}")
    sweeps = [
        f"-m impl={impl} seeds=2 optimizer=sgd,adam +tags.a=ü" for impl in ("scratch", "torch")
    ]
    processes = [start(*line.split(), *common) for line in sweeps]  # both meet an empty database
    assert [(each.communicate(timeout=300)[1], each.returncode) for each in processes] == [
        ("", 0)
    ] * 2
    runs = assert_whole(results, parents=4, children=8, epochs=40)
    assert {run.data.tags["verdict"] for run in runs} == {"agree"}
    assert not (results / "mlflow.db").exists()
    assert sorted(latest_pages(Store(results))) == ["Curves", "Scores"]

    done = shell(*SLOW.split(), "seeds=2", *common, env=os.environ | WITH_FAULTS)
    assert (done.returncode, done.stderr) == (0, "")
    assert_whole(results, parents=5, children=10, epochs=40)
    [output] = logged_runs(results)[1][-1].outputs.model_outputs
    assert mlflow.pyfunc.load_model(f"models:/{output.model_id}").metadata.signature
    for file in filter(Path.is_file, results.rglob("*")):
        assert ESCAPED_PASSWORD.encode() not in file.read_bytes()
