"""What a job receives from Hydra: sweeps, interpolations, labels and the working directory."""

import os
from pathlib import Path

import pytest
from omegaconf import OmegaConf
from support import config_for

from lockstep.config.launch import Command, infer_results_folder
from lockstep.config.messages import validate_config
from lockstep.config.quoting import make_overrides
from lockstep.core.metrics import METRICS

FILE = "dataset=file dataset.target=y"
SEARCH = "hydra/sweeper=optuna hydra.sweeper.n_jobs=1"


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Launch a line or a list of words, and return the command and the config of each job."""
    monkeypatch.chdir(tmp_path)

    def launch(line, config_dir=None, during=lambda: None):
        words, configs = line.split() if isinstance(line, str) else line, []
        command = Command([word for word in words if word != "-m"], "-m" in words, config_dir)

        def task(request):
            during()
            configs.append(validate_config(request.values))
            return 0.0

        command.launch(task, tmp_path / "hydra", METRICS["accuracy"])
        assert len(configs) == command.jobs
        return command, configs

    return launch


def test_a_key_that_only_the_swept_choices_have(launch):
    command, configs = launch("-m optimizer=momentum,nesterov optimizer.momentum=0.5")
    assert configs == command.configs
    assert [config.optimizer.momentum for config in configs] == [0.5, 0.5]


@pytest.mark.parametrize("sweeper", ["", f"{SEARCH} hydra/sweeper/sampler=grid"])
def test_glob_includes_the_users_own_choices(sweeper, launch, tmp_path):
    (tmp_path / "mine/model").mkdir(parents=True)
    (tmp_path / "mine/model/wide.yaml").write_text("{name: wide, hidden: [9], activation: relu}")
    _, configs = launch(
        f"-m {sweeper} model=glob(*,exclude=[c*,mlp,res*,lstm,gru,trans*])", tmp_path / "mine"
    )
    assert sorted(config.model.name for config in configs) == ["neuron", "wide"]


def test_a_preset_can_be_added_with_a_plus_and_chosen_by_glob(launch):
    assert config_for("+experiment=strong") == config_for("experiment=strong")
    command, _ = launch("-m +experiment=glob([linear*,pima*])")
    assert [job[0] for job in command.job_overrides[:1]] == ["experiment=linear_neuron"]
    assert command.jobs == 4  # the second preset sweeps over three optimizers


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hydra/sweeper/sampler=random hydra.sweeper.n_trials=20 seed=range(0,2)", {0, 1, 2}),
        ("hydra/sweeper/sampler=grid seed=range(0,2)", {0, 1, 2}),
        ("hydra/sweeper/sampler=grid seed=range(0,5,2)", {0, 2, 4}),
        ("hydra/sweeper/sampler=grid seed=shuffle(range(0,2))", {0, 1}),
    ],
)
def test_a_search_includes_the_end_of_a_range(line, expected, launch):
    command, configs = launch(f"-m {SEARCH} {line}")
    assert {config.seed for config in configs} == expected
    assert {config.seed for config in command.configs} == {min(expected), max(expected)}


def test_a_range_of_fractions_includes_its_end(launch):
    _, configs = launch(f"-m {SEARCH} hydra/sweeper/sampler=grid model.dropout=range(0,0.3,0.1)")
    assert sorted(config.model.dropout for config in configs) == [0, 0.1, 0.2, 0.3]


def test_a_job_can_refer_to_hydras_values(launch, tmp_path):
    command, configs = launch(
        "-m model=mlp,churn seed=${hydra:job.num} name=${hydra:runtime.choices.model} "
        "+tags.output=${hydra:runtime.output_dir} +tags.mode=${hydra:mode}"
    )
    for jobs in (configs, command.configs):
        assert [(job.seed, job.name) for job in jobs] == [(0, "mlp"), (1, "churn")]
        assert jobs[0].tags["mode"] == "RunMode.MULTIRUN"
    assert Path(configs[1].tags["output"]) == tmp_path / "hydra/0/1"


@pytest.mark.parametrize("sweep", ["", "-m"])
@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("${hydra:runtime.cwd}/ö (1).csv", "ö (1).csv"),
        ("${oc.env:FOLDER}/${x}.csv", "data/${x}.csv"),
        ("${oc.env:UNSET,'a b'}/${oc.select:seed}.csv", "a b/0.csv"),
        ("\\${oc.env:FOLDER}.csv", "${oc.env:FOLDER}.csv"),
    ],
)
def test_only_resolvers_apply_in_a_path(typed, path, sweep, launch, tmp_path, monkeypatch):
    monkeypatch.setenv("FOLDER", "data")
    _, [config] = launch([*f"{sweep} {FILE}".split(), f"dataset.path={typed}"])
    assert Path(config.dataset.path) == tmp_path / path


@pytest.mark.parametrize("text", ["größe [v2]/a b", "007", "true", "1e3", "it's (a=b)", "C:\\x\\"])
def test_labels_stay_as_typed(text, launch):
    keys = ("name", "+tags.a", "mlflow_experiment")
    command, [config] = launch(["-m", *(f"{key}={text}" for key in keys)])
    assert (config.name, config.tags, config.mlflow_experiment) == (text, {"a": text}, text)
    assert command.job_overrides == [[]]


def test_labels_take_any_interpolation(launch):
    _, configs = launch("-m optimizer.lr=0.1,1 name=lr-${optimizer.lr} +tags.h=${model.hidden}")
    assert [(c.name, c.tags["h"]) for c in configs] == [("lr-0.1", "[64]"), ("lr-1", "[64]")]


@pytest.mark.parametrize("sweep", ["", "-m"])
def test_with_chdir_paths_mean_what_they_meant(sweep, launch, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_DATA", "data")
    seen = []
    command, [config] = launch(
        f"{sweep} {FILE} dataset.path=a.csv results=out hydra.job.chdir=true",
        during=lambda: seen.extend([Path.cwd(), dict(os.environ)]),
    )
    assert seen[0] == tmp_path / ("hydra/0/0" if sweep else "hydra/0")
    assert Path(seen[1]["LOCKSTEP_DATA"]) == tmp_path / "data"
    assert Path(config.dataset.path) == tmp_path / "a.csv"
    assert Path(config.results) == command.results == tmp_path / "out"
    assert (Path.cwd(), os.environ["LOCKSTEP_DATA"]) == (tmp_path, "data")


def test_hydras_files_and_callbacks_go_where_they_are_asked_for(launch, tmp_path):
    launch("")
    assert not list(tmp_path.rglob("*.yaml"))
    callback = "+hydra.callbacks.save._target_=hydra.experimental.callbacks.PickleJobInfoCallback"
    launch(f"results=out hydra.run.dir=${{results}}/mine hydra.output_subdir=.hydra {callback}")
    saved = {file.name for file in (tmp_path / "out/mine/.hydra").iterdir()}
    assert {"config.yaml", "hydra.yaml", "job_return.pickle"} <= saved


def test_a_refused_command_still_finds_its_folder_and_its_sweep():
    words = ["+experiment=pima_optimizers", "results=out-${seed}", "train.epoch=1"]
    assert infer_results_folder(words, None) == ("out-0", True)


@pytest.mark.parametrize("convert", [dict, OmegaConf.create])
def test_nested_values_become_overrides(convert):
    values = {
        "train": {"epochs": 3, "batch_size": None},
        "optimizer": {"name": "nesterov", "momentum": 0.5},
        "model.hidden": [4, 4],
        "tags": {"team": "a, b", "number": 7},
        "name": "007",
    }
    [config] = Command(make_overrides(convert(values)), sweep=True).configs
    assert (config.train.epochs, config.train.batch_size, config.model.hidden) == (3, None, [4, 4])
    assert (config.optimizer.name, config.optimizer.momentum) == ("nesterov", 0.5)
    assert (config.tags, config.name) == ({"team": "a, b", "number": "7"}, "007")


def test_layers_can_be_given_as_python_dicts():
    layers = [{"type": "residual", "body": [{"type": "dropout", "rate": 0.5}, "relu"]}]
    [config] = Command(make_overrides({"model.layers": layers}), sweep=False).configs
    assert config.model.layers == layers
