"""Names, tags and experiments, and the Dataset, Source and Models columns."""

import json
import sys

import mlflow
import pandas as pd
import pytest
from sample_tables import customers, line_for, saved
from support import assert_predicts, assert_whole, config_for, job_for, logged_runs

from lockstep.errors import BadInput
from lockstep.reporting.tracking.store import Store
from lockstep.reporting.tracking.views import latest_pages, varied_params

pytestmark = pytest.mark.usefixtures("no_drawing")

QUICK = "impl=scratch train.epochs=1"


def test_labels_leave_the_job_as_it_is_and_reach_a_run_that_is_reused(command, results):
    labels = "name=first +tags.team=vision +tags.try=007 mlflow_experiment=x"
    assert job_for(labels).key() == job_for().key()
    command(f"-m {QUICK} seeds=2 'name=Größe (1)' +tags.team=vision +tags.try=007")
    *children, parent = logged_runs(results)[1]
    assert (parent.info.run_name, children[0].info.run_name) == ("Größe (1)", "Größe (1) seed 1")
    assert {"team": "vision", "try": "007"}.items() <= children[0].data.tags.items()

    assert command(f"-m {QUICK} seeds=2 name=second +tags.try=8").skipped
    for _ in ("as it was logged", "in a store that is rebuilt"):
        parent = logged_runs(results)[1][-1]
        assert parent.info.run_name == "second"
        assert {"team": "vision", "try": "8"}.items() <= parent.data.tags.items()
        (results / "mlflow.db").unlink()
        command(f"-m {QUICK} seeds=2")


def test_the_runs_of_one_job_get_names_that_differ(command, results):
    command("impl=[scratch,torch] train.epochs=1 name=lr-${optimizer.lr}")
    names = [run.info.run_name for run in logged_runs(results)[1]]
    assert names == ["lr-0.001 scratch", "lr-0.001 torch"]


def test_a_tag_that_lockstep_sets_is_refused(command, results):
    command("impl=[scratch,torch] train.epochs=1")
    own = [key for key in logged_runs(results)[1][0].data.tags if "." not in key]
    assert len(own) > 8
    for key in own:
        with pytest.raises(BadInput, match=f"Lockstep sets the tag {key} itself"):
            config_for(f"+tags.{key}=mine")


@pytest.mark.parametrize("name", ["/Users/me/churn study", "../team/a"])
def test_an_experiment_may_have_slashes(command, results, monkeypatch, name):
    command(f"{QUICK} 'mlflow_experiment={name}'")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", name)
    command(f"{QUICK} dataset=wine")
    client, runs = logged_runs(results)
    assert {client.get_experiment(run.info.experiment_id).name for run in runs} == {name}
    assert len(list(results.glob("artifacts/*/*/artifacts/weights.npz"))) == 2
    assert_whole(results, parents=2)


def test_a_run_has_its_data_set_its_source_and_its_model(command, results, tmp_path, monkeypatch):
    path = saved(tmp_path, customers())
    [run] = command(line_for(path, *QUICK.split())).runs
    client, [logged] = logged_runs(results)
    [dataset] = [each.dataset for each in logged.inputs.dataset_inputs]
    assert (dataset.digest, json.loads(dataset.source)["uri"]) == (
        run.metadata.data_sha256[:8],
        str(path),
    )
    assert logged.data.tags["mlflow.source.name"] == sys.argv[0]

    [model] = client.search_logged_models([logged.info.experiment_id])
    assert [output.model_id for output in logged.outputs.model_outputs] == [model.model_id]
    assert (model.status, len(list(results.rglob("MLmodel")))) == ("READY", 1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Store(results).uri)
    for uri in (model.model_uri, f"runs:/{logged.info.run_id}/model"):
        predictions = mlflow.pyfunc.load_model(uri).predict(pd.read_csv(path))
        assert_predicts(predictions, run.folder / "seed0")


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("optimizer=sgd,adam", ["optimizer.name"]),
        ("optimizer=sgd,adam optimizer.lr=0.1,0.2", ["optimizer.lr", "optimizer.name"]),
        ("seed=0,1 model.hidden=[2],[3] baselines=true", ["model.hidden", "seed"]),
    ],
)
def test_the_columns_of_a_sweep_are_the_keys_that_varied(command, results, line, keys):
    command(f"-m {QUICK} {line}")
    assert varied_params(logged_runs(results)[1]) == keys


def test_a_resumed_sweep_is_shown_whole_with_a_page_for_each_experiment(command, results):
    command(f"-m {QUICK} dataset=wine seed=0,9")
    command(f"-m {QUICK} dataset=wine,diabetes seed=0,1")
    store = Store(results)
    pages = latest_pages(store)
    assert sorted(pages) == [
        f"{p} for {d}" for p in ("Curves", "Scores") for d in ("diabetes", "wine")
    ]
    wine = store.client.get_experiment_by_name("wine")
    state = json.loads(json.loads(wine.tags["mlflow.sharedViewState.lockstep-scores"])["state"])
    shown = store.client.search_runs([wine.experiment_id], state["searchFilter"])
    assert sorted(run.data.params["seed"] for run in shown) == ["0", "1"]


def test_what_a_user_edits_in_mlflow_stays(command, results):
    command(f"-m {QUICK} seed=0,1 name=first +tags.git.branch=main")
    client, (edited, _) = logged_runs(results)
    edits = {"mlflow.runName": "mine", "git.branch": "other", "mlflow.note.content": "My note."}
    for key, value in edits.items():
        client.set_tag(edited.info.run_id, key, value)
    command("-m impl=[scratch,torch] train.epochs=1 seed=0,1")
    edited, other = (run.data.tags for run in logged_runs(results)[1][:2])
    assert edits.items() <= edited.items()
    assert (edited["explanation"][:6], other["mlflow.note.content"][:6]) == ("agree:", "agree:")
    assert (other["mlflow.runName"], other["git.branch"]) == ("first", "main")


def test_jobs_that_differ_only_in_their_labels_are_said_to_share_a_run(command, results):
    command(f"-m {QUICK} name=a,b")
    assert "1 of 2 jobs repeated an earlier job, and share its runs." in command.printed
    assert len(logged_runs(results)[1]) == 1
