"""One clear message and status 2, before any framework loads."""

import sys

import pytest
from support import shell

from lockstep.app.cli.main import main

CASES = {
    "train.epoch=3": "There is no key train.epoch. Did you mean train.epochs?",
    "trian.epochs=3": "Did you mean train.epochs?",
    "epochs=3": "Did you mean train.epochs?",
    "+train.colour=3": "There is no key train.colour.",
    "optimizer.momentum=0.5": "no key optimizer.momentum with optimizer=adam. Choose from: optim",
    "dataset=titanik": "There is no dataset=titanik. Did you mean titanic?",
    "dataset=data/cars.csv": "write dataset=file dataset.path=data/cars.csv",
    "impl=pytorch": "Did you mean torch?",
    "model.activation=rleu": "There is no model.activation=rleu. Did you mean relu?",
    "model.activation=swish": "Choose from: linear, sigmoid, tanh, relu, leaky_relu, elu, silu",
    "model.dropout=1": "model.dropout=1: it should be less than 1.",
    "model.init=xavier": "it should be 'glorot', 'he'",
    "model.loss=huber": "the target Survived has 2 classes",
    "-m dataset=diabetes model.loss=mae,crossentropy": "Choose from: auto, mse, mae, huber.",
    "model.norm=batch train.batch_size=1": "needs batches of at least 2 rows",
    "train.class_weight=[1,2,3]": "Give weights for 0, 1, in that order.",
    "train.class_weight=even": "give balanced, or a list",
    "dataset=diabetes train.class_weight=balanced": "the target target is a number",
    "dataset=diabetes split.undersample=true": "this target is a number",
    "train.warmup_epochs=51": "more than train.epochs",
    "split.skip=891": "leaves none of the 891 rows",
    "experiment=titanic_two_layer dataset=wine": "dataset.drop names PassengerId, but wine has no",
    "experiment=ads": "There is no experiment=ads. Choose from: ads_neuron",
    "experiment=pima_optimizers train.epoch=3": "Did you mean train.epochs?",
    "experiment=wrong_gradient mode=native": "tutorial can't run with mode=native",
    "model.activation=[relu,tanh]": "one for each hidden layer",
    "optimizer.lr=-1": "optimizer.lr=-1: it should be greater than 0.",
    "optimizer.beta2=0": "greater than or equal to 0.5",
    "optimizer.lr=nan": "finite number",
    "model.hidden=[8,0]": "each entry should be greater than 0.",
    "model.hidden=64,32": "Add -m to sweep over them or, if the key takes a list, put them",
    "model.hidden=[64, 32]": "Can't read the override model.hidden=[64,",
    "train.batch_size=true": "valid integer",
    "train.patience=3 split.validation=0": "train.patience needs validation rows",
    "split.test=0.95": "leave no rows to train on",
    "split.test=0.001": "can't put every class on both sides",
    "dataset.target=Survive": "Did you mean Survived?",
    "dataset.target=Age": "missing in 177 rows",
    "impl.keras._target_=nowhere.Trainer": "no module nowhere",
    "~seed": "The key seed is missing.",
    "-m optimizer.lr=0.1,-1": "optimizer.lr=-1",
    "-m split.test=0.2,0.001": "can't put every class on both sides",
    "-m seed=range(0,0)": "no jobs",
    "seeds=0": "seeds=0: it should be greater than 0.",
    "seeds=5000 split.kind=cv": "make 25,000 trials",
    "seed=4294967295 seeds=2": "past the largest seed",
    "split.kind=cv split.folds=1": "greater than or equal to 2",
    "split.kind=cv split.folds=2 split.validation=0.5": "split.folds and split.validation together",
    "split.kind=cv dataset=wine split.folds=50": "more than the 48 rows of the class 2",
    "split.kind=cv split.group=Pclass": "more than the 3 groups",
    "split.group=Sex": "leaves none of the 2 groups of Sex",
    "split.group=Tiket": "split.group names Tiket, but titanic has no such column. Did you mean",
    "split.group=Cabin": "missing in 687 rows",
    "split.group=Survived": "names the target",
    "split.group=Ticket split.kind=ordered": "needs split.kind=holdout or cv",
    "compare.metric=rmse": "no compare.metric=rmse for classification",
    "-m optimizer.lr=interval(0.1,1)": "needs a search: add hydra/sweeper=optuna",
    "-m hydra/sweeper=optuna optimizer.lr=interval(0,1)": "it should be greater than 0",
    "-m hydra/sweeper=optuna split.validation=0": "split.validation is 0",
    "-m hydra/sweeper=optuna dataset=wine,titanic": "needs one data set",
    "-m hydra/sweeper=optuna hydra.sweeper.storage=sqlite:///a.db": "doesn't work with MLflow",
    "-m compare.metric=auc,f1": "A sweep has one compare.metric",
    "dataset=file": "needs dataset.path=FILE and dataset.target=COLUMN",
    "dataset.path=a.csv": "It is for your own table: add dataset=file.",
    "dataset=file dataset.path=a.csv": "a.csv: No such file or directory.",
    "dataset=file dataset.path=.": "is a folder",
    "dataset.task=auto": "is for dataset=file",
    "model.hidden=[100000,100000]": "parameters, and the limit is 10,000,000",
    "model.hidden=[900000] train.batch_size=null": "Lower train.batch_size.",
    "predict latest a.csv --out b.csv": "holds no runs",
    "export latest --out a.onnx": "Give NAME.keras",
    "report": "holds no runs",
    "seed=range(0,2)": "Add -m to sweep over them",
    "-m hydra.verbose=true,false": "Can't sweep over Hydra's own settings",
    "-m train.epoch=1,2": "Did you mean train.epochs?",
    "optimizer=[sgd,adam]": "one choice, not a list. To try each, write -m optimizer=sgd,adam",
    "-m optimizer=momentum,adam optimizer.momentum=0.5": "no key optimizer.momentum with optimiz",
    "figures=maybe": "Can't use figures=maybe: give true, false or all.",
    "tags.team=a": "To add a tag, write +tags.team=VALUE.",
    "+tags.größe=a": "Can't read the tag tags.größe",
    "name=${seed": "Can't read the interpolation in name=",
    "optimizer=glob(*)": "Add -m to sweep over them",
    "-m optimizer=glob(x*)": "matches nothing. Choose from: adam, adamw",
    "-m seed=glob(*)": "seed is not a config group",
    "-m hydra/sweeper=optuna model.dropout=range(0,1,0.5)": "model.dropout=1.0: it should be less",
    "-m hydra/sweeper=optuna seed=range(3,0,-1)": "Put the lower end first",
    "-m hydra/sweeper=optuna hydra/sweeper/sampler=grid train.l2=interval(0,1)": "Give a range",
    "-cn mine": "There is no config file named mine. Check --config-name",
    "-cp nowhere": "--config-path nowhere is not a folder",
    "--cfg job -p nothing": "has no value at nothing",
    "--info defaults train.epoch=3": "Did you mean train.epochs?",
    "-sc install=dos": "The shells are bash, fish, zsh.",
    "-cd nowhere": "is not a folder",
    "ui": "holds no runs",
}


@pytest.mark.parametrize("line", CASES)
def test_the_message_names_the_cause(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    [message] = err.splitlines()
    assert CASES[line] in message
    assert not out
    assert not (tmp_path / "results/runs").exists(), "something was trained"


@pytest.mark.slow
def test_an_unwritable_results_folder(tmp_path):
    (tmp_path / "file").touch()
    done = shell(f"results={tmp_path}/file/results")
    assert done.returncode == 2
    [message] = done.stderr.splitlines()
    assert f"Can't write to the results folder {tmp_path}/file/results" in message
