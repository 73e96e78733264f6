"""Models that load without Lockstep, each in a process that can't import it."""

import json
import subprocess
import sys
import unicodedata
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from sample_tables import customers, line_for, saved
from support import assert_predicts, by_default_only, logged_runs

from lockstep.app.cli.main import main

pytestmark = pytest.mark.usefixtures("no_drawing")

TABLE = customers()
WITHOUT_LOCKSTEP = """
import sys
sys.meta_path = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
import importlib.util, json, numpy as np, pandas as pd
assert not importlib.util.find_spec("lockstep")
"""
LOAD = {
    ".keras": """
import keras
for name in sys.argv[1:]:
    model = keras.saving.load_model(name)
    np.save(f"{name}.out.npy", model(np.load(f"{name}.npy")))
""",
    ".pt": """
import torch
from torch import nn
sys.path.append(".")
for name in sys.argv[1:]:
    x = torch.tensor(np.load(f"{name}.npy"))
    if source := importlib.util.find_spec(name.replace(".", "_")):
        model = importlib.import_module(source.name).load(name)
    else:
        model = nn.Sequential(*map(eval, json.load(open(f"{name}.json"))["layers"])).to(x.dtype)
        model.load_state_dict(torch.load(name, weights_only=True))
    np.save(f"{name}.out.npy", model.eval()(x).detach())
""",
    ".msgpack": """
import jax
sys.path.append(".")
for name in sys.argv[1:]:
    model = importlib.import_module(name.replace(".", "_")).load(name)
    np.save(f"{name}.out.npy", jax.jit(lambda x: model(x))(np.load(f"{name}.npy")))
""",
}
NETWORKS = {  # by target
    "Churn": "model.norm=batch model.dropout=0.2 seeds=2",
    "Plan": "model.norm=layer model.hidden=[5,5,5,5] model.activation=[gelu,leaky_relu,silu,elu]",
    "Age": "model.hidden=[5,5,5] model.activation=[softplus,linear,tanh] precision=float32",
}
RANDOM = np.random.default_rng(0)
WORDS = ["My", "card", "isn\u2019t", "here,", "Größe", "5€", "lost?", "top-up"]
LABELS = list("abc") * 20
IMAGES = pd.DataFrame(RANDOM.random((60, 6 * 5 * 2))).add_prefix("p").assign(y=LABELS)
TEXTS = pd.DataFrame({"text": [" ".join(RANDOM.choice(WORDS, 1 + i % 9)) for i in range(60)]})
TEXTS = TEXTS.assign(y=LABELS)
TEXTS.loc[:1, "text"] = ["?", "unheard of"]
IMAGE_LAYERS = (
    "{type:conv2d,filters:3},layer_norm,{type:max_pool,stride:1},{type:residual,"
    "body:[{type:conv2d,filters:4,kernel:2,stride:2},batch_norm,relu,{type:dropout,rate:0.2}],"
    "shortcut:[{type:conv2d,filters:4,kernel:1,stride:2}]},{type:avg_pool,stride:1},flatten"
)
RECURRENT_LAYERS = "{type:embedding,width:4},{type:lstm,units:5},{type:gru,units:3},last"
DEEP_NETWORKS = {
    "images": (IMAGES, ["dataset.image=[6,5,2]", f"model.layers=[{IMAGE_LAYERS}]"]),
    "recurrent": (TEXTS, ["dataset.text=text", f"model.layers=[{RECURRENT_LAYERS}]"]),
    "transformer": (TEXTS, ["dataset.text=text", "model=transformer", "model.embedding=16"]),
}


def run_without_lockstep(script, folder, *arguments):
    command = [sys.executable, "-I", "-c", WITHOUT_LOCKSTEP + script, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("suffix", by_default_only([".pt"], LOAD))
def test_a_network_for_each_framework(suffix, command, results, tmp_path, workers, monkeypatch):
    monkeypatch.setattr("lockstep.app.pipeline.exporting.WorkerPool", lambda logs: workers)
    monkeypatch.setattr("lockstep.app.pipeline.exporting.closing", nullcontext)
    path, trials = saved(tmp_path, TABLE), {}
    for target, layers in NETWORKS.items():
        line = line_for(path, "impl=scratch", "train.epochs=3", *layers.split(), target=target)
        [run] = command(line).runs
        words = ["latest", "--results", results, "--inputs", path, "--out", tmp_path / target]
        assert main(["export", *map(str, words[:-1]), f"{words[-1]}{suffix}"]) == 0
        names = {"Churn.seed0": 0, "Churn.seed1": 1} if target == "Churn" else {target: 0}
        trials |= {name + suffix: run.folder / f"seed{seed}" for name, seed in names.items()}
    deep = {
        name + suffix: export_and_predict(command, results, tmp_path / (name + suffix))
        for name in DEEP_NETWORKS
    }
    run_without_lockstep(LOAD[suffix], tmp_path, *trials, *deep)

    with_source = {".keras": [], ".pt": deep, ".msgpack": [*trials, *deep]}[suffix]
    sources = {name.replace(".", "_") + ".py" for name in with_source}
    assert {file.name for file in tmp_path.glob("*.py")} == sources
    for name, predicted in deep.items():
        outputs = np.load(tmp_path / f"{name}.out.npy")
        np.testing.assert_allclose(outputs, predicted, rtol=0, atol=1e-9, err_msg=name)
    encoding = json.loads((tmp_path / f"recurrent{suffix}.json").read_text())["encoding"]
    tokens = np.load(tmp_path / f"recurrent{suffix}.npy")
    assert tokens.dtype == np.int64
    assert tokens.tolist() == [encode_as_described(text, encoding) for text in TEXTS.text]

    for name, trial in trials.items():
        outputs = np.load(tmp_path / f"{name}.out.npy")
        classes = json.loads((tmp_path / f"{name}.json").read_text())["classes"]
        columns = [f"probability_{label}" for label in classes] if classes else ["prediction"]
        exported, stored = pd.DataFrame(outputs), pd.read_csv(trial / "predictions.csv")
        tolerance = {"Churn": 1e-9, "Plan": 1e-7, "Age": 1e-4}[name.partition(".")[0]]
        expected = stored[columns[-outputs.shape[1] :]]
        np.testing.assert_allclose(exported.iloc[stored.row], expected, rtol=0, atol=tolerance)


def export_and_predict(command, results, out):
    """Train and export one of `DEEP_NETWORKS`, and return the probabilities of `predict`."""
    table, keys = DEEP_NETWORKS[out.stem]
    path = saved(out.parent, table, f"{out.stem}.csv")
    command(line_for(path, "impl=scratch", "train.epochs=2", "baselines=false", *keys, target="y"))
    run = ["latest", "--results", str(results)]
    assert main(["export", *run, "--inputs", str(path), "--out", str(out)]) == 0
    assert main(["predict", *run, str(path), "--out", f"{out}.csv"]) == 0
    return pd.read_csv(f"{out}.csv").filter(like="probability_")


def encode_as_described(text, encoding):
    """Follow docs/models.md, with Arrow for the patterns in RE2's syntax."""
    for apostrophe in encoding["apostrophes"]:
        text = text.replace(apostrophe, "'")
    text = unicodedata.normalize("NFKC", text).casefold()
    for pattern, replacement in encoding["replacements"]:
        text = pc.replace_substring_regex(text, pattern, replacement).as_py()
    special, length = encoding["tokens"], encoding["length"]
    known = {word: token for token, word in enumerate(encoding["words"], special["first_word"])}
    tokens = [known.get(word, special["unknown"]) for word in text.strip(" '").split(" ")]
    return (tokens + [special["padding"]] * length)[:length]


def test_each_run_is_a_pyfunc_model(command, results, tmp_path, monkeypatch):
    import mlflow

    path = saved(tmp_path, TABLE)
    [run] = command(line_for(path, "impl=scratch", "train.epochs=3", "seeds=2")).runs
    client, logged = logged_runs(results)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for logged_run, trial in zip(logged, ("seed1", "seed0", "average"), strict=True):
        model = mlflow.pyfunc.load_model(f"runs:/{logged_run.info.run_id}/model")
        assert_predicts(model.predict(pd.read_csv(path)), run.folder / trial)

    assert not [path for path in sys.path if path.endswith("lockstep.zip")], "workers would get it"

    signature = model.metadata.signature
    assert signature.inputs.input_names() == ["Balance (€)", "Age", "Plan", "Joined"]
    assert signature.outputs.input_names() == ["prediction", "probability_No", "probability_Yes"]
    row = {"Plan": "Gold", "Age": 30, "Joined": pd.Timestamp("2022-01-01"), "Balance (€)": None}
    with pytest.warns(UserWarning, match="Gold|Missing in every row"):
        assert model.predict(pd.DataFrame([row], index=["x"])).index.tolist() == ["x"]


def test_a_pyfunc_model_needs_neither_lockstep_nor_a_pickle(command, results, tmp_path, capsys):
    path = saved(tmp_path, TABLE.rename(columns={"Age": " Age "}))
    [run] = command(line_for(path, "impl=scratch", "train.epochs=3")).runs
    words = ["export", "latest", "--results", str(results), "--out", str(tmp_path / "model")]
    assert (main(words), main(words)) == (0, 2)
    assert "exists. Delete it" in capsys.readouterr().err
    script = """
import mlflow
model = mlflow.pyfunc.load_model("model")
model.predict(pd.read_csv("table.csv")).to_csv("out.csv")
from mlflow.pyfunc.scoring_server import invocations
schema = model.metadata.get_input_schema()
answer = invocations(open("table.csv", "rb").read(), "text/csv", model, schema)
pd.DataFrame(json.loads(answer.response)["predictions"]).to_csv("served.csv")
assert not {"keras", "torch", "sklearn", "hydra"} & sys.modules.keys()
"""
    run_without_lockstep(script, tmp_path)
    for name in ("out.csv", "served.csv"):
        assert_predicts(pd.read_csv(tmp_path / name), run.folder / "seed0")
    suffixes = {file.suffix for file in (tmp_path / "model").rglob("*")} - {"", ".pyc"}
    assert suffixes == {".json", ".npz", ".zip", ".py", ".txt", ".yaml"}
