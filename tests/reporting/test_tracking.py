"""What is written to the results folder and to MLflow."""

import json
from dataclasses import asdict
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from support import config_for, impls, job_for, logged_runs, train_by_hand, trial_for

from lockstep.core import source_hash
from lockstep.data.sources import load_table
from lockstep.errors import BadInput
from lockstep.results.storage.histories import load_history
from lockstep.results.storage.runs import load_run

METRICS = {
    *("train_loss", "val_loss", "train_accuracy", "val_accuracy", "log10_weight_gap"),
    *("test_loss", "test_accuracy", "test_f1", "test_auc", "test_precision", "test_recall"),
    *("test_tp", "test_fp", "test_tn", "test_fn"),
    *(f"validation_{name}" for name in ("loss", "accuracy", "f1", "auc", "precision", "recall")),
    *("best_epoch", "best_val_loss", "max_weight_gap"),
    *("time_import_s", "time_compile_s", "time_train_s", "time_predict_s", "time_record_s"),
    *("peak_memory_mb", "seeds_in_stack"),
}
ARTIFACTS = {"config.yaml", "curves.csv", "predictions.csv", "weights.npz", "comparison.png"}
ARTIFACTS |= {"model"}


def test_each_run_has_the_same_names(command, results):
    outcome = command("train.epochs=4")
    client, runs = logged_runs(results)
    assert client.get_experiment(runs[0].info.experiment_id).name == "titanic"
    for run, impl in zip(runs, ("scratch", "keras", "torch"), strict=True):
        assert (run.info.run_name, run.info.status) == (f"{impl} train.epochs=4", "FINISHED")
        assert run.data.metrics.keys() == METRICS
        assert run.data.metrics["peak_memory_mb"] > 10
        params = {"impl": impl, "dataset": "titanic", "train.epochs": "4", "optimizer.lr": "0.001"}
        assert params.items() <= run.data.params.items()
        assert {"verdict": "agree", "job": outcome.job}.items() <= run.data.tags.items()
        assert {"data_sha256", "split_sha256", "version.torch"} <= run.data.tags.keys()
        assert {file.path for file in client.list_artifacts(run.info.run_id)} == ARTIFACTS
        assert run.info.artifact_uri.startswith(results.as_uri())

        curves = pd.read_csv(results / "runs" / run.data.tags["folder"] / "seed0/curves.csv")
        points = client.get_metric_history(run.info.run_id, "train_loss")
        assert [point.step for point in points] == [1, 2, 3, 4]
        assert [point.value for point in points] == pytest.approx(curves.train_loss.tolist())


def test_a_sweep_gives_a_verdict_for_each_job(command, results):
    command("-m impl=scratch,keras,torch seed=0,1 train.epochs=2")
    assert command.printed.count("agree: scratch, keras and torch did the same") == 2
    assert "not compared" not in command.printed
    client, runs = logged_runs(results)
    assert [run.data.tags["verdict"] for run in runs] == ["agree"] * 6
    assert len({run.data.tags["split_sha256"] for run in runs}) == 1
    assert len({run.data.tags["job"] for run in runs}) == 2
    for run in runs:
        gaps = client.get_metric_history(run.info.run_id, "log10_weight_gap")
        assert [point.step for point in gaps] == [1, 2]


def test_separate_commands_get_a_verdict_if_their_job_is_the_same(command, results):
    assert command("impl=scratch train.epochs=2").verdict.kind == "not compared"
    assert command("impl=torch train.epochs=3").verdict.kind == "not compared"
    assert command("impl=torch train.epochs=2").verdict.kind == "agree"
    assert "Reused from an earlier command: scratch." in command.printed
    verdicts = [run.data.tags["verdict"] for run in logged_runs(results)[1]]
    assert verdicts == ["agree", "not compared", "agree"]


def test_the_same_seed_gives_the_same_bits_twice(command, results):
    command("train.epochs=3")
    command("train.epochs=3")
    for impl in ("scratch", "keras", "torch"):
        first, second = (load_history(folder) for folder in results.glob(f"runs/*/{impl}.*/seed0"))
        assert first.losses.tobytes() == second.losses.tobytes()
        for name, weight in first.weights.items():
            assert weight.tobytes() == second.weights[name].tobytes()


def test_the_job_key_covers_config_data_and_code(monkeypatch):
    key = job_for().key()
    same = "impl=torch results=elsewhere figures=false optimizer.lr=1e-3 baselines=true rerun=true"
    assert key == job_for(f"{same} compare.margin=0.1").key()
    others = ("seed=1", "seeds=2", "split.seed=1", "threads=2")
    assert key not in {job_for(line).key() for line in others}
    assert (
        key
        != job_for(table=load_table(config_for().dataset, None)._replace(sha256="another")).key()
    )
    monkeypatch.setattr("lockstep.training.job.source_sha256", lambda package: "edited")
    assert key != job_for().key()


def test_a_run_whose_code_has_changed_is_left_out(command, tmp_path, monkeypatch):
    module = tmp_path / "homework.py"
    module.write_text("from scratch_impl.trainer import ScratchTrainer as Mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    both = command("impl=scratch +impl.mine._target_=homework.Mine train.epochs=1")
    assert both.verdict.kind == "agree"
    module.write_text("")
    source_hash.source_sha256.cache_clear()
    assert impls(command("impl=scratch train.epochs=1")) == ["scratch"]


def test_long_curves_are_thinned_to_a_thousand_points(command, results):
    command("impl=scratch model=neuron train.batch_size=null train.epochs=1500 train.patience=1500")
    client, [run] = logged_runs(results)
    epochs = [point.step for point in client.get_metric_history(run.info.run_id, "val_loss")]
    assert (len(epochs), epochs[0], epochs[-1]) == (1000, 1, 1500)


@pytest.mark.parametrize("results", ["größe (1) 50%20#, it's $x", "why?"], indirect=True)
def test_the_results_folder_may_have_any_name(command, results):
    if "?" in results.name and version("sqlalchemy").startswith("2.0."):
        command("impl=scratch train.epochs=1", status=2)
        assert "has a ? in its path" in command.printed
        assert list(results.parent.iterdir()) == [results]
        return
    command("impl=scratch train.epochs=1")
    assert list(results.parent.iterdir()) == [results]
    assert len(list(results.glob("artifacts/**/artifacts/weights.npz"))) == 1
    assert len(list(results.glob("commands/*/hydra/0"))) == 1
    assert len(logged_runs(results)[1]) == 1


def test_the_tracking_uri_replaces_the_store(command, results, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    command("impl=scratch train.epochs=1")
    assert len(logged_runs(results)[1]) == 1
    assert not (results / "mlflow.db").exists()


def test_deleting_a_run_or_an_experiment_does_not_break_the_next(command, results):
    command("impl=scratch train.epochs=1")
    client, [run] = logged_runs(results)
    client.delete_run(run.info.run_id)
    assert command("impl=torch train.epochs=1").verdict.kind == "agree"
    assert len(logged_runs(results)[1]) == 1
    client.delete_experiment(run.info.experiment_id)
    command("impl=scratch train.epochs=2")
    assert len(logged_runs(results)[1]) == 1


@pytest.mark.parametrize("line", ["train.epochs=2 model.norm=batch", "experiment=linear_neuron"])
def test_a_run_folder_gives_back_the_history(command, results, line):
    command(f"impl=scratch {line}")
    [folder] = results.glob("runs/*/scratch.*")
    np.testing.assert_equal(
        asdict(load_history(folder / "seed0")), asdict(train_by_hand(trial_for(line)))
    )
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(record | {"format": record["format"] + 1}))
    with pytest.raises(BadInput, match="newer Lockstep"):
        load_run(folder)


def test_a_damaged_earlier_run_is_named(command, results):
    command("impl=scratch train.epochs=1")
    [file] = results.glob("runs/*/scratch.*/seed0/trajectory.npz")
    file.write_bytes(file.read_bytes()[:100])
    command("impl=torch train.epochs=1", status=2)
    assert f"Can't read {file.parents[1]}" in command.printed
    assert command("impl=scratch train.epochs=1").verdict.kind == "agree"
