"""A model that MLflow loads or serves gives what the `predict` command gives."""

import io
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import utils as model_utils
from mlflow.pyfunc import scoring_server
from mlflow.types import ColSpec, Schema
from sample_tables import line_for, saved
from support import ROOT, wait_for

from lockstep.app.cli.main import main
from lockstep.errors import BadInput

pytestmark = [pytest.mark.usefixtures("no_drawing"), pytest.mark.filterwarnings("ignore")]

HEADER = "Cover,Code,Version,Member,Price,Joined"
CSV_BODIES = [
    f"{HEADER}\nNone,007,1.10,TRUE,95.500,2021-03-04\n",
    f"{HEADER}\n,007,1.1,FALSE,,\n",
    f'{HEADER}\nNA,7a,1.10,true,"1,234",2021-03-04\n',
    f"{HEADER}\nNone,007,1.10,TRUE,95.500,2021-03-04\n,010,1.1,,NA,\nFull,7a,,FALSE,3,2022-01-01\n",
    f"{HEADER.replace(',', ';')}\nNone;007;1.10;TRUE;95,5;2021-03-04\nFull;010;1.1;;1.200;\n",
    f"\ufeffid,{HEADER.lower()}\r\n1,None,007,1.10,TRUE,95.500,2021-03-04\r\n",
]
TYPED = pd.DataFrame(
    {
        "Cover": ["None", None, "Full"],
        "Code": ["007", "010", "7a"],
        "Version": ["1.10", "1.1", "2.x"],
        "Member": [True, False, True],
        "Price": [95.5, np.nan, 1234],
        "Joined": pd.to_datetime(["2021-03-04", None, "2022-01-01"]),
    }
)


def policies(rows=200):
    random = np.random.default_rng(0)
    days = pd.to_timedelta(random.integers(0, 700, rows), "D")
    table = pd.DataFrame(
        {
            "Cover": random.choice(["None", "Full", ""], rows),
            "Code": random.choice(["007", "010", "7a"], rows),
            "Version": random.choice(["1.10", "1.1", "2.x"], rows),
            "Member": random.choice(["TRUE", "FALSE"], rows),
            "Price": random.uniform(0, 2000, rows).round(1),
            "Joined": (pd.Timestamp("2021-01-01") + days).strftime("%Y-%m-%d"),
        }
    )
    return table.assign(Churn=np.where(table.Cover == "None", "Yes", "No"))


@pytest.fixture
def export(command, results, tmp_path, monkeypatch):
    """Train on a table, and return the folder of the exported model."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def run(table, *words, target="Churn"):
        command(
            line_for(
                saved(tmp_path, table), "impl=scratch", "train.epochs=2", *words, target=target
            )
        )
        folder = tmp_path / "model"
        assert main(["export", "latest", "--results", str(results), "--out", str(folder)]) == 0
        return folder

    return run


@pytest.fixture
def model(export):
    return export(policies(), "dataset.categorical=[Code,Version]")


@pytest.fixture
def assert_same_as_command(results, tmp_path):
    """Check predictions against those of the `predict` command for a file with this content."""

    def check(predictions, content):
        out, file = tmp_path / "out.csv", saved(tmp_path, content, "new.csv")
        out.unlink(missing_ok=True)
        words = ["predict", "latest", file, "--results", results, "--out", out]
        assert main([*map(str, words)]) == 0
        expected = pd.read_csv(out)[["prediction", "probability_No", "probability_Yes"]]
        pd.testing.assert_frame_equal(pd.DataFrame(predictions), expected, rtol=0, atol=1e-12)

    return check


@contextmanager
def served(model):
    """Run `mlflow models serve`, and yield a function that posts to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--env-manager local --host 127.0.0.1 --port {port}"
    path = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "models", "serve", "-m", model, *options.split()],
        cwd=model.parent,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        start_new_session=True,
    )

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def post(body, kind):
        address = f"http://127.0.0.1:{port}/invocations"
        return session.post(address, body.encode(), headers={"Content-Type": kind}, timeout=60)

    try:
        wait_for(listens, seconds=100)
        with requests.Session() as session:
            session.trust_env = False
            yield post
    finally:
        os.killpg(process.pid, 9)
        process.wait()


def test_a_served_model_gives_what_predict_gives(model, assert_same_as_command):
    records = TYPED.to_json(orient="records", date_format="iso")
    texts = TYPED.astype(str).where(TYPED.notna(), "")
    json_bodies = [
        f'{{"dataframe_records": {records}}}',
        f'{{"dataframe_split": {TYPED.to_json(orient="split", date_format="iso")}}}',
        f'{{"instances": {records}}}',
        f'{{"inputs": {records}}}',
        f'{{"inputs": {pd.Series(texts.to_dict("list")).to_json()}}}',
    ]
    with served(model) as post:
        for body in CSV_BODIES:
            assert_same_as_command(post(body, "text/csv").json()["predictions"], body)
        for body in json_bodies:
            assert_same_as_command(post(body, "application/json").json()["predictions"], TYPED)
        refusal = post("Cover,Price\nNone,3\n", "text/csv")
    assert refusal.status_code == 400
    assert "needs columns that the table lacks: Code, Version" in refusal.json()["message"]


def test_a_loaded_model_gives_a_row_for_each_row(model, assert_same_as_command):
    loaded, texts = pyfunc.load_model(str(model)), TYPED.astype(str).where(TYPED.notna(), "")
    for table in (TYPED, TYPED.assign(Price=[95, 0, 1234]), TYPED.head(1)):
        assert_same_as_command(loaded.predict(table), table)
    for table in (texts, texts.head(1)):
        assert_same_as_command(loaded.predict(table.to_dict("list")), table)
    lists = texts.to_dict("list")
    assert_same_as_command(loaded.predict(lists | {"Price": 3}), texts.assign(Price=3))
    with pytest.raises(BadInput, match="equally long, but they have from 1 to 3 values"):
        loaded.predict(lists | {"Cover": ["None"]})

    another = Schema([ColSpec("double", "Price")])
    parsed = scoring_server.parse_csv_input(io.StringIO("Price\n1.5\n"), another)
    assert parsed.Price.tolist() == [1.5], "other models should keep MLflow's parser"


def test_the_signature_check_only_selects_columns_and_only_for_these_models(model):
    loaded = pyfunc.load_model(str(model))
    expected = loaded.predict(TYPED)
    others = TYPED.astype({"Cover": "category", "Price": "Float64"}).assign(extra=[[1], [2], []])
    pd.testing.assert_frame_equal(loaded.predict(others.iloc[:, ::-1]), expected)
    with pytest.raises(MlflowException, match=r"missing inputs \['Price'\]"):
        loaded.predict(TYPED.drop(columns="Price"))

    assert model_utils._enforce_named_col_schema.__module__ == "lockstep_pyfunc"
    with pytest.raises(MlflowException, match=r"Incompatible input types|Failed to convert"):
        model_utils._enforce_schema(TYPED, Schema([ColSpec("double", "Cover")]))


def test_a_csv_file_needs_no_header_if_training_had_none(export, tmp_path, assert_same_as_command):
    table = policies()[["Churn", "Price", "Cover"]].to_csv(header=False, index=False)
    loaded = pyfunc.load_model(str(export(table, target="0")))
    file = saved(tmp_path, "95.500,None\n3,Full\n", "body.csv")
    parsed = scoring_server.parse_csv_input(str(file), loaded.metadata.get_input_schema())
    assert_same_as_command(loaded.predict(parsed).reset_index(drop=True), file.read_text())
