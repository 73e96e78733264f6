"""Composing a config, and completing it once the data is known."""

import pytest
from sample_tables import customers, saved, words_for
from support import job_for

from lockstep.app.cli.main import main
from lockstep.config.launch import Command
from lockstep.errors import BadInput


def test_the_task_and_the_epochs_are_completed_from_the_data(tmp_path):
    path = saved(tmp_path, customers())
    job = job_for(words_for(path))
    assert (job.config.dataset.task, len(job.first_trial.data.train)) == ("classification", 84)
    assert (
        job.config.train.epochs == job.first_trial.schedule.epochs == 334
    )  # 1,000 steps, 3 an epoch
    assert job_for(words_for(path, "train.epochs=7")).config.train.epochs == 7
    assert job_for("dataset=wine").config.train.epochs == 50  # though it is small too


@pytest.mark.parametrize(
    ("override", "message"),
    [("compare.metric=rmse", "for classification"), ("train.warmup_epochs=335", "epochs, 334")],
)
def test_the_completed_config_is_validated(override, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        job_for(words_for(saved(tmp_path, customers()), override))


@pytest.mark.parametrize("line", ["--cfg seed=7", "seed=7 --cfg job"])
def test_cfg_shows_the_config(line, capsys):
    assert main(line.split()) == 0
    assert "\nseed: 7\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "sweep", "expected"),
    [
        ("experiment=pima_optimizers optimizer=adam", False, [("adam", 0.1)]),
        (
            "experiment=pima_optimizers optimizer=sgd,rmsprop",
            False,
            [("sgd", 0.3), ("rmsprop", 1e-3)],
        ),
        (
            "experiment=ads_neuron,pima_optimizers optimizer.lr=1",
            True,
            [("sgd", 1), ("sgd", 1), ("momentum", 1), ("adam", 1)],
        ),
    ],
)
def test_a_preset_that_is_a_sweep_takes_overrides(line, sweep, expected):
    configs = Command(line.split(), sweep).configs
    assert [(each.optimizer.name, each.optimizer.lr) for each in configs] == expected
