"""A saved model of images or texts predicts what training did, however it is given them."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from mlflow import pyfunc
from mlflow.pyfunc import scoring_server
from pandas.testing import assert_frame_equal
from sample_tables import line_for, saved
from sklearn.datasets import load_digits
from support import assert_predicts

from lockstep.app.pipeline.predicting import read_features
from lockstep.errors import BadInput
from lockstep.reporting.tracking.pyfunc import save_pyfunc
from lockstep.results.storage.models import load_model, member_folders
from lockstep.tables.files.read import ReadOptions

pytestmark = pytest.mark.usefixtures("no_drawing")

TEXTS = [f"{'good' if i % 2 else 'bad'}, film; it's by Secret{i}" for i in range(56)]
TEXTS += ["NA", "NA 123", "123", "NA, 123 film"]


def served(run, folder, monkeypatch):
    """Return a function that answers a request's body as MLflow's server does."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    save_pyfunc(folder, member_folders(run))
    model = pyfunc.load_model(str(folder))

    def answer(body):
        is_csv = isinstance(body, str)
        content, kind = (body, "text/csv") if is_csv else (json.dumps(body), "application/json")
        reply = scoring_server.invocations(content, kind, model, model.metadata.get_input_schema())
        return pd.DataFrame(json.load(io.StringIO(reply.response))["predictions"])

    return answer


def test_a_model_of_images(command, tmp_path, monkeypatch):
    [run] = command("dataset=digits model=cnn impl=scratch train.epochs=1 importance=true").runs
    model, digits = load_model(run), load_digits(as_frame=True)
    assert_predicts(model.predict(digits.frame.iloc[:, ::-1]), run.folder / "seed0")

    images = digits.images[:3]
    expected = model.predict(digits.frame[:3])
    narrow = map(images.astype, (np.uint8, np.float16, np.float32))
    for same in (images, images[..., None], images.reshape(3, -1), *narrow):
        assert_frame_equal(model.predict(same), expected)
    with pytest.raises(BadInput, match=r"\(rows, 8, 8\), but they have \(8, 8\). For a single"):
        model.predict(images[0])
    with pytest.raises(BadInput, match="channels last"):
        model.predict(images[:, None])
    with pytest.warns(UserWarning, match="go up to 1, but in training they went up to 16"):
        model.predict(images / 16)

    answer = served(run, tmp_path / "model", monkeypatch)
    for body in ({"inputs": images.tolist()}, digits.frame[:3].to_csv(index=False)):
        assert_frame_equal(answer(body), expected)


@pytest.mark.filterwarnings("ignore:Review has")
def test_a_model_of_texts(command, tmp_path, monkeypatch):
    table = pd.DataFrame({"Review": TEXTS, "Churn": ["No", "Yes"] * 30})
    words = ["dataset.text=Review", "model=lstm", "impl=scratch", "train.epochs=1"]
    [run] = command(line_for(saved(tmp_path, table), *words)).runs
    model = load_model(run)
    expected = model.predict(table)
    assert_predicts(expected, run.folder / "seed0")
    assert "secret" not in (run.folder / "seed0/model.json").read_text().lower()
    assert len(expected[56:].drop_duplicates()) == 4, "NA and 123 are words"

    for same in (TEXTS, np.array(TEXTS), table.Review):
        assert_frame_equal(model.predict(same), expected)
    assert_frame_equal(model.predict(TEXTS[0]), expected[:1])
    assert len(model.predict([None, "", "unseen"]).round(12).drop_duplicates()) == 1
    with pytest.warns(UserWarning, match="1 text of more than 5 words"):
        model.predict("good " * 6)
    with pytest.warns(UserWarning, match="1 text with no known word"):
        model.predict(["good", "bon"])

    one_column = "\n".join(["review", *TEXTS])  # with commas and semicolons, but no quotes
    _, features, _ = read_features(model, saved(tmp_path, one_column, "new.csv"), ReadOptions())
    assert_frame_equal(model.predict_features(features), expected)
    answer = served(run, tmp_path / "model", monkeypatch)
    records = {"dataframe_records": table[["Review"]].to_dict("records")}
    for body in ({"inputs": TEXTS}, {"instances": TEXTS}, records, one_column):
        assert_frame_equal(answer(body), expected)

    script = (
        "import sys; sys.path.insert(0, 'model/data/lockstep.zip'); from pathlib import Path\n"
        "from lockstep.models import csv_text\n"
        "model = csv_text.Model.load([Path('model/data/seed0')])\n"
        "ours = [m for n, m in sys.modules.items() if n.startswith(('lockstep', 'scratch'))]\n"
        "assert all('lockstep.zip' in module.__file__ for module in ours)\n"
        f"print(model.predict({TEXTS[0]!r}).probability_Yes[0])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(expected.probability_Yes[0], abs=1e-12)


def test_importance_is_the_same_whether_or_not_the_first_layer_is_dense(command):
    line = "impl=scratch train.epochs=2 optimizer.lr=0.03 importance=true model.layers="
    layers = "{type:dense,units:8},tanh"
    dense_first = command(f"{line}[{layers}]").comparison.importance
    other_first = command(f"{line}[linear,{layers}]").comparison.importance
    assert other_first == pytest.approx(dense_first)
    assert next(iter(dense_first)) == "Sex"
