"""The parts of Hydra that are not in its public API, and what Lockstep does in place of others."""

import ast
import copy
import pickle
import sys

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf
from support import ROOT, config_for

from lockstep.config import search, sweeps
from lockstep.config.composer import Composer
from lockstep.config.files import CONF, ConfigFiles
from lockstep.config.hydra_internals import ConfigLoaderImpl
from lockstep.config.launch import Command
from lockstep.core.metrics import METRICS
from lockstep.errors import BadInput

NOT_PUBLIC = [
    "hydra._internal",
    "hydra.core.global_hydra",
    "hydra.core.override_parser",
    "hydra.core.singleton",
    "hydra.core.utils",
    "omegaconf.basecontainer",
]


@pytest.mark.parametrize("prefix", NOT_PUBLIC)
def test_each_private_part_is_imported_in_one_place(prefix):
    importers = {
        file.name
        for file in (ROOT / "lockstep").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(prefix)
    }
    assert importers == {"hydra_internals.py"}


@pytest.mark.parametrize(
    ("line", "sweep", "jobs"),
    [
        ("seed=3", False, 1),
        ("seed=range(0,2) model.hidden=[4],[4,4] optimizer.lr=1e-2 ~impl.keras", True, 4),
        ("experiment=pima_optimizers,linear_neuron seed=1", True, 4),
    ],
)
@pytest.mark.slow
def test_hydra_launches_exactly_the_jobs_that_were_validated(line, sweep, jobs, tmp_path):
    command, requests = Command(line.split(), sweep), []
    command.launch(lambda request: requests.append(request) or 0.0, tmp_path, METRICS["accuracy"])
    assert [request.number for request in requests] == list(range(jobs))
    assert [request.overrides for request in requests] == command.job_overrides
    assert [r.values["model"]["hidden"] for r in requests] == [
        config.model.hidden for config in command.configs
    ]


def test_the_cached_configs_equal_those_that_hydra_composes(monkeypatch):
    monkeypatch.setenv("COLOUR", "red")
    lines = [
        "seed=3 model.hidden=[4,4] +tags.a=b ~impl.keras split.seed=${seed}",
        "",  # the job before must leave no trace
        "train={epochs:2,l2:0.1} ++train.l1=0.5 optimizer={lr:0.5} seed=1 seed=2",
        "optimizer.lr=1 experiment=pima_optimizers optimizer=sgd impl=[scratch,torch]",
        "hydra/launcher=joblib hydra.launcher.n_jobs=2 hydra.run.dir=here seed=1 ~model",
        "hydra.job.env_copy=[COLOUR] hydra.job.config.override_dirname.exclude_keys=[seed] seed=1",
    ]
    composer = Composer(ConfigFiles(), None)
    with composer.session():
        cached = [composer.compose_job(line.split()) for line in lines]
    with initialize_config_dir(str(CONF), "lockstep", version_base="1.3"):
        plain = [compose("config", line.split(), return_hydra_config=True) for line in lines]
    for ours, theirs in zip(cached, plain, strict=True):
        assert OmegaConf.to_yaml(ours) == OmegaConf.to_yaml(theirs)
        assert OmegaConf.is_struct(ours)
        assert OmegaConf.get_type(ours.hydra) is OmegaConf.get_type(theirs.hydra)


def test_a_sweep_composes_once_for_each_choice_of_groups(tmp_path, monkeypatch):
    calls, original = [], ConfigLoaderImpl._compose_config_from_defaults_list
    monkeypatch.setattr(
        ConfigLoaderImpl,
        "_compose_config_from_defaults_list",
        lambda *arguments, **keys: calls.append(1) or original(*arguments, **keys),
    )
    command = Command(["optimizer=sgd,adam", "seed=0,1,2"], sweep=True)
    command.launch(lambda request: 0.0, tmp_path, METRICS["accuracy"])
    assert len(calls) == 3  # the sweep's own config, and one for each optimizer


def test_a_quick_copy_is_independent_and_pickles_as_a_plain_config():
    composer = Composer(ConfigFiles(), None)
    with composer.session():
        config = composer.compose_job(["split.seed=${seed}"])
    duplicate = copy.deepcopy(config)
    duplicate.seed, duplicate.model.hidden[0] = 5, 1
    OmegaConf.set_readonly(duplicate.train, True)
    assert (duplicate.split.seed, config.split.seed, config.model.hidden) == (5, 0, [64])
    assert not OmegaConf.is_readonly(config.train)
    loaded = pickle.loads(pickle.dumps(duplicate))
    assert (type(loaded), type(loaded.split), loaded.split.seed) == (DictConfig, DictConfig, 5)


def test_the_parser_gives_choices_ranges_and_intervals():
    overrides = ["a=1", "b=x,'y z'", "c=range(0,5)", "d=tag(log,interval(0.1,1))"]
    assert sweeps.swept_overrides(overrides) == overrides[1:]
    assert [" ".join(job) for job in search.sample_search(overrides)] == [
        "a=1 b=x c=0 d=0.1",
        "a=1 b='y z' c=0 d=0.1",
        "a=1 b=x c=5 d=0.1",
        "a=1 b=x c=0 d=1.0",
    ]


def test_hydras_error_texts_are_recognised():
    with pytest.raises(BadInput, match=r"no key train\.epoch\. Did you mean train\.epochs"):
        config_for("train.epoch=3")
    with pytest.raises(BadInput, match=r"^Interpolation key 'nothing' not found$"):
        config_for("seed=${nothing}")


@pytest.mark.parametrize("text", ["a\\", "a\\\\", "a\\'b", "it's", "'", "a\\b", "\\${x}\\", "1e3"])
def test_hydra_reads_quoted_text_back_unchanged(text):
    assert config_for([f"dataset.target={text}"]).dataset.target == text


def test_a_missing_plugin_gives_its_install_command(monkeypatch):
    Command([])  # Hydra finds its plugins on first use
    monkeypatch.delitem(ConfigStore.instance().repo["hydra"]["launcher"], "joblib.yaml")
    with pytest.raises(BadInput, match=r"pip install .*hydra-joblib-launcher$") as error:
        Command(["hydra/launcher=joblib"], sweep=True)
    assert sys.executable in str(error.value)
