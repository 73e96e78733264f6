"""Random networks and settings from all the options, within the ranges that people use."""

import re
from collections import Counter
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from support import as_line, verdict_of

from lockstep_spec.network import Norm
from lockstep_spec.schedule import BiasInit, Decay, Init
from lockstep_spec.spec import MOMENTS
from scratch_impl.activations import ACTIVATIONS

RATES = {"sgd": [0.003, 0.01, 0.03, 0.1], "momentum": [0.001, 0.003, 0.01, 0.03]}
RATES["nesterov"] = RATES["momentum"]
ADAPTIVE_RATES = [0.0001, 0.0003, 0.001, 0.003, 0.01]
OPTION_VALUES = {
    *ACTIVATIONS,
    *MOMENTS,
    *get_args(Norm),
    *get_args(Init),
    *get_args(Decay),
    *("mse", "mae", "huber", "balanced"),
}


@st.composite
def configs(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    dataset, optimizer = pick("titanic", "wine", "diabetes", "breast_cancer"), pick(*MOMENTS)
    hidden = [pick(4, 8, 16, 32, 64) for _ in range(pick(1, 2, 3, 0))]
    config = {
        "dataset": dataset,
        "preprocess.scale": pick("standard", "minmax", "robust"),
        "model.hidden": hidden,
        "model.activation": [pick(*ACTIVATIONS) for _ in hidden],
        "model.norm": pick(*get_args(Norm)),
        "model.dropout": pick(0, 0, 0.1, 0.2, 0.5),
        "model.init": pick(*get_args(Init)),
        "model.bias_init": pick("zeros", *get_args(BiasInit)),
        "optimizer": optimizer,
        "optimizer.lr": pick(*RATES.get(optimizer, ADAPTIVE_RATES)),
        "train.epochs": pick(5, 10, 20, 30),
        "train.batch_size": pick(32, 16, 64, 128, "null"),
        "train.patience": pick("null", "null", 5),
        "train.target_loss": pick("null", "null", "null", 0.4),
        "train.shuffle": pick(True, True, False),
        "train.l1": pick(0, 0, 1e-5, 1e-3),
        "train.l2": pick(0, 0, 1e-4, 1e-2),
        "train.clip_norm": pick("null", "null", 0.5, 1, 5),
        "train.schedule": pick(*get_args(Decay)),
        "train.step_epochs": pick(3, 10),
        "train.warmup_epochs": pick(0, 0, 1, 3),
        "seed": pick(*range(100)),
        "seeds": pick(1, 3),
    }
    if dataset == "diabetes":
        config["model.loss"] = pick("mse", "mae", "huber")
    else:
        listed = [1, 3, 0.5] if dataset == "wine" else [1, 3]
        config["train.class_weight"] = pick("null", "balanced", listed)
    if optimizer in ("momentum", "nesterov"):
        config["optimizer.momentum"] = pick(0.9, 0.5, 0.95)
    if optimizer in ("adam", "adamw"):
        config["optimizer.beta2"] = pick(0.999, 0.99, 0.95)
    if optimizer == "adamw":
        config["optimizer.weight_decay"] = pick(0.01, 0.001, 0.1)
    if optimizer == "rmsprop":
        config["optimizer.rho"] = pick(0.99, 0.9)
    return as_line(config)


def random_configs(count):
    """Return distinct configs. Each takes seconds to train, so a failure is not shrunk."""
    lines = []

    @seed(0)
    @settings(
        max_examples=20 * count,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(configs())
    def collect(line):
        lines.append(line)

    collect()
    # Hypothesis follows a new example with variations on it. Every tenth is a far wider spread.
    return list(dict.fromkeys(lines[9::10]))[:count]


def assert_no_false_alarm(lines, workers):
    verdicts = {line: verdict_of(line, workers) for line in lines}
    for line, verdict in verdicts.items():
        if verdict.kind != "agree":
            print(f"{line}\n  {verdict.kind}: {verdict.sentence}")
    kinds = Counter(verdict.kind for verdict in verdicts.values())
    print(kinds)
    assert not kinds["disagree"]
    return kinds


def test_five_random_configs(workers):
    assert assert_no_false_alarm(random_configs(5), workers)["agree"] >= 4


@pytest.mark.long
def test_three_hundred_random_configs(workers):
    lines = random_configs(300)
    assert len(lines) == 300
    assert {word for line in lines for word in re.split(r"\W+", line)} >= OPTION_VALUES
    assert assert_no_false_alarm(lines, workers)["agree"] >= 0.95 * 300


@pytest.mark.long
def test_a_hundred_random_configs_with_jax(workers):
    lines = [f"{line} impl=[scratch,torch,jax]" for line in random_configs(100)]
    assert len(lines) == 100
    assert {word for line in lines for word in re.split(r"\W+", line)} >= OPTION_VALUES
    assert assert_no_false_alarm(lines, workers)["agree"] >= 95
