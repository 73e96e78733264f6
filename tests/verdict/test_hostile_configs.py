"""Random configs, many of them badly chosen. The code is correct, so none may say `disagree`."""

import random
from collections import Counter
from typing import get_args

import pytest
from support import as_line, verdict_of

from lockstep_spec.schedule import Decay, Init
from lockstep_spec.spec import MOMENTS
from scratch_impl.activations import ACTIVATIONS


def hostile_config(seed):
    rng = random.Random(seed)
    pick = rng.choice
    hidden = [pick([1, 2, 5, 16, 40]) for _ in range(pick([0, 1, 2, 2, 3, 5]))]
    dataset = pick(["titanic", "wine", "diabetes", "breast_cancer"])
    optimizer, batch_size = pick([*MOMENTS, "adam"]), pick([1, 2, 7, 32, 123, "null"])
    settings = {
        "dataset": dataset,
        "model.hidden": hidden,
        "model.activation": [pick(["relu", "relu", *ACTIVATIONS]) for _ in hidden],
        "model.norm": pick(["none", "none", "layer", "batch" if batch_size != 1 else "none"]),
        "model.dropout": pick([0, 0, 0.3, 0.9]),
        "model.init": pick(["glorot", *get_args(Init)]),
        "optimizer": optimizer,
        "optimizer.lr": 10 ** rng.uniform(-4, 1),
        "train.batch_size": batch_size,
        "train.epochs": {1: 1, 2: 1, 7: 4, 32: 15}.get(batch_size, 60),
        "train.patience": pick(["null", "null", 3]),
        "train.l1": pick([0, 0, 1e-3, 1]),
        "train.l2": pick([0, 0, 1e-3, 1]),
        "train.clip_norm": pick(["null", "null", 1e-4, 1]),
        "train.schedule": pick(get_args(Decay)),
        "preprocess.scale": pick(["standard", "minmax", "robust", "none", "none"]),
        "precision": pick(["float64", "float64", "float32"]),
        "seed": seed,
        "seeds": 3 if seed % 2 else 1,
    }
    if dataset == "diabetes":
        settings["model.loss"] = pick(["mse", "mae", "huber"])
    else:
        settings["train.class_weight"] = pick(["null", "balanced"])
    if optimizer in ("momentum", "nesterov"):
        settings["optimizer.momentum"] = pick([0, 0.5, 0.9, 0.99])
    if optimizer in ("adam", "adamw"):
        settings["optimizer.beta1"] = pick([0, 0.9, 0.9])
        settings["optimizer.beta2"] = pick([0.5, 0.9, 0.999, 0.999, 0.999999])
    if optimizer == "adamw":
        settings["optimizer.weight_decay"] = pick([0, 0.01, 1])
    if optimizer == "rmsprop":
        settings["optimizer.rho"] = pick([0, 0.9, 0.99])
    if "square" in MOMENTS[optimizer]:
        settings["optimizer.eps"] = pick([1e-12, 1e-8, 1e-8, 1e-3])
    return as_line(settings)


@pytest.mark.parametrize(
    "seeds",
    [
        # In these, Keras' BatchNorm, a saturated softmax and PyTorch's LayerNorm lose digits.
        pytest.param((16, 104, 236), marks=pytest.mark.long),
        *(pytest.param(range(n, n + 50), marks=pytest.mark.long) for n in range(0, 300, 50)),
    ],
    ids=str,
)
def test_no_false_alarm(workers, seeds):
    assert_no_false_alarm(map(hostile_config, seeds), workers)


@pytest.mark.long
@pytest.mark.parametrize("first", [0, 50])
def test_no_false_alarm_with_jax(workers, first):
    lines = map(hostile_config, range(first, first + 50))
    assert_no_false_alarm([f"{line} impl=[scratch,torch,jax]" for line in lines], workers)


def assert_no_false_alarm(lines, workers):
    verdicts = {line: verdict_of(line, workers) for line in lines}
    print(Counter(verdict.kind for verdict in verdicts.values()))
    alarms = [f"{line}\n  {v.sentence}" for line, v in verdicts.items() if v.kind == "disagree"]
    assert not alarms, "\n".join(alarms)
