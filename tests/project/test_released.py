"""Results folders and exported models in format 1 open whole, and predict as they did."""

import json
import re
import shutil
import socket
import sqlite3
import sys
import tarfile
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import requests
from numpy.testing import assert_allclose
from support import ROOT, start

from lockstep.app.cli.main import main
from lockstep.results.storage.commands import commands_with_outcomes
from lockstep.results.summary.ranking import rank_jobs

pytestmark = [
    pytest.mark.usefixtures("released", "no_drawing"),
    # The new rows have an unseen category and a stray word on purpose.
    pytest.mark.filterwarnings(r"ignore:.*\b(shop|amount)\b:UserWarning"),
]
FIXTURES = ROOT / "tests/released"
COMMANDS_WITH_A_MODEL = ["agree", "disagree", "folds", "native"]


def lockstep(line):
    return main(line.split())


def assert_as_recorded(found, name):
    expected = pd.read_csv(f"expected/{name}.csv")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0, atol=1e-12)


def pyfunc_predictions(address, file="new.csv"):
    import mlflow

    # Each model has its own copy of this module, and Python would keep the first that it met.
    sys.modules.pop("lockstep_pyfunc", None)
    model = mlflow.pyfunc.load_model(address)
    sys.modules.pop("lockstep_pyfunc", None)
    return model.predict(pd.read_csv(file, dtype=str, keep_default_na=False))


def assert_the_model_predicts_as_recorded(folder):
    for name in ("new", "word"):
        assert_as_recorded(pyfunc_predictions(folder, f"{name}.csv"), f"pyfunc_{name}")


@pytest.mark.parametrize(
    ("words", "name"),
    [("latest new.csv", "latest"), ("best new.csv", "best"), ("best word.csv", "word")],
)
def test_predict(words, name):
    assert lockstep(f"predict {words} --out out.csv") == 0
    assert_as_recorded(pd.read_csv("out.csv"), name)


def test_the_model_that_was_exported_then():
    assert_the_model_predicts_as_recorded("model")


def test_a_model_that_is_exported_now():
    assert lockstep("export best --out again") == 0
    assert_the_model_predicts_as_recorded("again")


def test_a_network_that_is_exported_now(workers, monkeypatch):
    import torch

    monkeypatch.setattr("lockstep.app.pipeline.exporting.WorkerPool", lambda logs: workers)
    monkeypatch.setattr("lockstep.app.pipeline.exporting.closing", nullcontext)
    assert lockstep("export best --out net.pt --inputs new.csv") == 0
    assert_allclose(np.load("net.pt.npy"), np.load("expected/net.pt.npy"), rtol=0, atol=1e-12)
    torch.testing.assert_close(torch.load("net.pt"), torch.load("expected/net.pt"), rtol=0, atol=0)
    found, expected = (json.loads(Path(f, "net.pt.json").read_text()) for f in (".", "expected"))
    for key in ("layers", "inputs", "classes"):
        assert found[key] == expected[key]


def test_report():
    assert lockstep("report --out page.html --csv") == 0
    assert "A sweep of 2 jobs" in Path("page.html").read_text(encoding="utf-8")
    recorded = pd.read_csv("expected/report.csv", nrows=0).columns
    assert_as_recorded(pd.read_csv("page.csv")[recorded], "report")


def test_the_conventions_of_a_native_job_keep_their_columns(tmp_path):
    [file] = (tmp_path / "results").glob("commands/*/jobs/000000.json")
    row = ["eps", "1e-08", "1e-07", "1e-08"]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"conventions": [row]}))
    [command] = commands_with_outcomes(tmp_path / "results")
    expected = ("eps", {"scratch": "1e-08", "keras": "1e-07", "torch": "1e-08"})
    assert command.outcomes()[0].conventions == [expected]


def test_training_raises_the_mark_and_keeps_the_older_runs(command, results, empty_store):
    def mark():
        return json.loads((results / "lockstep.json").read_text())["format"]

    [sweep] = commands_with_outcomes(results)
    assert lockstep("train.epoch=1") == 2
    assert mark() == 1
    shutil.copy(empty_store, results)
    command("impl=scratch train.epochs=1")
    assert mark() == 4
    assert lockstep(f"predict {sweep.name} new.csv --out out.csv") == 0
    assert_as_recorded(pd.read_csv("out.csv"), "latest")


def test_two_versions_of_a_file_are_never_ranked_together(results, capsys):
    first, second = commands_with_outcomes(results)[0].outcomes()
    [together] = rank_jobs([first, second])
    assert len(together.rows) == 2
    file = second.runs[0].folder / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"data_sha256": "f" * 64}))

    assert lockstep("report --csv table.csv") == 0
    table = pd.read_csv("table.csv")
    assert table["rank"].tolist() == [1, 1]
    assert table.dataset[1] == "train, version ffffffff of the file"
    assert lockstep("predict best new.csv --out out.csv") == 2
    assert "several versions of a file" in capsys.readouterr().err

    failed = replace(
        first, overrides=[*first.overrides, "optimizer.lr=9"], runs=[], comparison=None
    )
    tables = rank_jobs([failed, *commands_with_outcomes(results)[0].outcomes()])
    assert [len(table.rows) for table in tables] == [2, 1]


@pytest.fixture
def whole(released, tmp_path, monkeypatch):
    """Work in the folder that has the release's own MLflow store. Gives its commands' names."""
    with tarfile.open(FIXTURES / "whole.tar.xz") as archive:
        archive.extractall(tmp_path / "whole", filter="data")
    monkeypatch.chdir(tmp_path / "whole")
    return recorded("commands")


def recorded(name):
    return json.loads(Path(f"expected/{name}.json").read_text())


def runs_with_a_model():
    found = [run_id for run_id in recorded("runs") if Path(f"expected/{run_id}.csv").exists()]
    assert len(found) == 11
    return found


@pytest.mark.parametrize("name", COMMANDS_WITH_A_MODEL)
def test_each_kind_of_job_predicts_and_exports(whole, name):
    assert lockstep(f"predict {whole[name]} new.csv --out out.csv") == 0
    predicted = pd.read_csv("out.csv")
    assert_as_recorded(predicted, name)
    assert lockstep(f"export {whole[name]} --out again") == 0
    exported = pyfunc_predictions("again")
    expected = predicted.filter(regex="^(prediction|probability_)")
    pd.testing.assert_frame_equal(exported, expected, check_dtype=False, rtol=0, atol=1e-12)


def test_a_job_that_diverged_still_has_no_model(whole):
    assert lockstep(f"predict {whole['diverged']} new.csv --out out.csv") == 2


@pytest.mark.parametrize("name", [*COMMANDS_WITH_A_MODEL, "diverged"])
@pytest.mark.slow
def test_each_kind_of_job_has_its_report(whole, name):
    assert lockstep(f"report {whole[name]} --out page.html --csv") == 0
    expected = pd.read_csv(f"expected/{name}.report.csv")
    assert_as_recorded(pd.read_csv("page.csv")[expected.columns], f"{name}.report")
    page = Path("page.html").read_text(encoding="utf-8")
    for row in expected.dropna(subset="verdict").itertuples():
        assert f">{row.verdict}" in page
    for accuracy in expected.get("test_accuracy", []):
        assert f"{accuracy:.2%}" in page


@pytest.mark.slow
def test_the_models_that_were_logged_then(whole, monkeypatch):
    # The first command in the folder's new place points MLflow's paths at it.
    for run_id in runs_with_a_model():
        assert lockstep(f"predict {run_id} new.csv --out {run_id}.csv") == 0
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('results/mlflow.db').absolute()}")
    for run_id in runs_with_a_model():
        logged = pyfunc_predictions(f"runs:/{run_id}/model")
        assert_as_recorded(logged, run_id)
        assert_as_recorded(pd.read_csv(f"{run_id}.csv")[logged.columns], run_id)


class Ui:
    """Asks a running `ui` what MLflow's pages ask it."""

    def __init__(self, address, session):
        self.address, self.session = address, session

    def request(self, route, body=None, **query):
        method = "POST" if body else "GET"
        url = f"{self.address}/{route}"
        reply = self.session.request(method, url, params=query, json=body, timeout=60)
        reply.raise_for_status()
        return reply

    def api(self, route, body=None, **query):
        return self.request(f"ajax-api/2.0/mlflow/{route}", body, **query).json()

    def runs(self):
        experiments = self.api("experiments/search", max_results=100)["experiments"]
        ids = [each["experiment_id"] for each in experiments]
        return {
            run["info"]["run_id"]: {"status": run["info"]["status"]}
            | {
                kind: {each["key"]: each["value"] for each in run["data"].get(kind, [])}
                for kind in ("metrics", "params", "tags")
            }
            for run in self.api("runs/search", {"experiment_ids": ids})["runs"]
        }

    def train_loss(self, run_id):
        query = {"run_id": run_id, "metric_key": "train_loss", "max_results": 1000}
        points = self.api("metrics/get-history", **query).get("metrics", [])
        return [point["value"] for point in points]

    def artifacts(self, run_id, folder=""):
        """Return the content of each of the run's artifacts, by its path."""
        found = {}
        for file in self.api("artifacts/list", run_id=run_id, path=folder).get("files", []):
            path = file["path"]
            if file["is_dir"]:
                found |= self.artifacts(run_id, path)
            else:
                found[path] = self.request("get-artifact", run_uuid=run_id, path=path).content
        return found


@contextmanager
def ui():
    server = start("ui", "--port", "0")
    try:
        address = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())
        if address:
            with requests.Session() as session:
                session.trust_env = False  # A proxy must not get the requests.
                yield Ui(address[0], session)
    finally:
        server.terminate()
        _, errors = server.communicate(timeout=60)
        assert (server.returncode, errors) == (0, "")


def files_in(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


@pytest.mark.parametrize("impl", ["keras", pytest.param("all", marks=pytest.mark.long)])
@pytest.mark.slow
def test_ui_serves_what_was_logged_then(whole, impl):
    """Each artifact takes a request, so the default run fetches those of one implementation."""
    expected = recorded("runs")
    artifacts = {
        run_id: files_in(Path("results/artifacts/train", run_id, "artifacts"))
        for run_id, run in expected.items()
        if impl in ("all", run["params"]["impl"])
    }
    assert any("model/MLmodel" in files for files in artifacts.values())
    with ui() as server:
        assert "<title>MLflow</title>" in server.request("").text
        served = server.runs()
        assert served.keys() == expected.keys()
        for run_id, run in served.items():
            assert run | {"train_loss": server.train_loss(run_id)} == expected[run_id]
        for run_id, files in artifacts.items():
            assert server.artifacts(run_id) == files


@pytest.mark.long
def test_ui_fills_a_new_store_from_the_run_folders(whole):
    expected = {run["tags"]["folder"]: (run_id, run) for run_id, run in recorded("runs").items()}
    names = {
        folder: files_in(Path("results/artifacts/train", run_id, "artifacts")).keys()
        for folder, (run_id, _) in expected.items()
    }
    Path("results/mlflow.db").unlink()
    shutil.rmtree("results/artifacts")
    with ui() as server:
        served = server.runs()
        assert sorted(run["tags"]["folder"] for run in served.values()) == sorted(expected)
        for run_id, run in served.items():
            folder = run["tags"]["folder"]
            old_id, old = expected[folder]
            assert run["status"] == old["status"]
            assert run["tags"].get("verdict") == old["tags"].get("verdict")
            assert run["params"].items() >= old["params"].items()
            assert run["metrics"] == pytest.approx(old["metrics"], rel=1e-12)
            assert server.train_loss(run_id) == pytest.approx(old["train_loss"], rel=1e-12)
            assert server.artifacts(run_id).keys() >= names[folder]
            if old_id in runs_with_a_model():
                model = f"results/artifacts/train/{run_id}/artifacts/model"
                assert_as_recorded(pyfunc_predictions(model), old_id)


def unpacked(name, content):
    """Yield the name and content of every file within a file, at any depth."""
    if content.startswith(b"PK\x03\x04"):  # This includes .npz and .pt files.
        with ZipFile(BytesIO(content)) as archive:
            for entry in archive.namelist():
                yield f"{name}/{entry}", entry.encode()
                yield from unpacked(f"{name}/{entry}", archive.read(entry))
    elif name.endswith(".tar.xz"):
        with tarfile.open(fileobj=BytesIO(content)) as archive:
            for entry in archive:
                owner = entry.uname or entry.gname
                yield f"{name}/{entry.name}", f"{entry.name} user: {owner}".encode()
                yield from unpacked(f"{name}/{entry.name}", archive.extractfile(entry).read())
    else:
        yield name, content  # A database's free pages may still hold what has been replaced.
        if content.startswith(b"SQLite format 3"):
            yield name, cells_of(content).encode()


def cells_of(content):
    with closing(sqlite3.connect(":memory:")) as database:
        database.deserialize(content)
        database.row_factory = sqlite3.Row
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [dict(row) for [name] in tables for row in database.execute(f"SELECT * FROM {name}")]
    pairs = [pair for row in rows for pair in row.items()]
    pairs += [(row["key"], row["value"]) for row in rows if {"key", "value"} <= row.keys()]
    return "\n".join(f"{key}: {value}" for key, value in pairs if value)


MACHINE_PATH = (
    r"(?<![a-z.])/(?:home|Users|root|tmp|var|private|work|opt|usr|mnt|srv)/|\b[A-Z]:\\+Users\b"
)
# MLflow writes "unknown" where it is not told the user.
USER_OR_HOST = r"\b(?:user|host)(?:_?name|_id)?\"?: \"?(?!unknown\b)\w+"


def traces_of_a_machine(name, content):
    found = set()
    for inner, data in set(unpacked(name, content)):
        patterns = [MACHINE_PATH, USER_OR_HOST]
        if b"\0" not in data:  # Binary numbers can spell a short name by chance.
            patterns.append(rf"\b{re.escape(socket.gethostname())}\b")
        # Most of the bytes are in no text, and leaving them out is quicker than searching them.
        text = b"\n".join(re.findall(rb"[ -~]{5,}", data)).decode()
        found |= {(inner, trace) for trace in re.findall("|".join(patterns), text)}
    return found


@pytest.mark.parametrize("name", ["format1.zip", "whole.tar.xz", "examples.yaml"])
def test_no_fixture_holds_a_path_a_user_or_a_host(name):
    assert traces_of_a_machine(name, (FIXTURES / name).read_bytes()) == set()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("path", "file:///home/ada/results"),
        ("path", "C:\\Users\\ada"),
        ("mlflow.user", "ada"),
        ("hostname", "laptop"),
        ("note", f"made on {socket.gethostname()}"),
    ],
    ids=["path", "windows", "user", "host", "this host"],
)
def test_a_trace_is_found_in_a_database_within_two_archives(tmp_path, key, value):
    folder = tmp_path / "planted"
    folder.mkdir()
    with closing(sqlite3.connect(folder / "mlflow.db")) as database, database:
        database.execute("CREATE TABLE tags AS SELECT ? AS key, ? AS value", (key, value))
    inner = Path(shutil.make_archive(tmp_path / "inner", "zip", folder))
    outer = Path(shutil.make_archive(tmp_path / "outer", "xztar", tmp_path, inner.name))
    found = traces_of_a_machine(outer.name, outer.read_bytes())
    assert "outer.tar.xz/inner.zip/mlflow.db" in dict(found)
