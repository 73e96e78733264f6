"""Random configs, many of them badly chosen. The code is correct, so none may say `disagree`."""

import random
from collections import Counter

import pytest
from support import job_for

from lockstep.comparison.compare import compare
from lockstep.workers.worker import RemoteTrainer


def hostile_config(seed):
    draw = random.Random(seed)
    pick = draw.choice
    hidden = [pick([1, 2, 5, 16, 40]) for _ in range(pick([0, 1, 2, 2, 3, 5]))]
    activations = [pick(["relu", "relu", "tanh", "sigmoid", "linear"]) for _ in hidden]
    optimizer, batch_size = pick(["sgd", "momentum", "adam", "adam"]), pick([1, 7, 32, 123, "null"])
    settings = {
        "dataset": pick(["titanic", "wine", "diabetes", "breast_cancer"]),
        "model.hidden": hidden,
        "model.activation": activations,
        "optimizer": optimizer,
        "optimizer.lr": 10 ** draw.uniform(-4, 1),
        "train.batch_size": batch_size,
        "train.epochs": {1: 1, 7: 5, 32: 20}.get(batch_size, 80),
        "train.patience": pick(["null", "null", 3]),
        "preprocess.scale": pick(["standard", "minmax", "robust", "none", "none"]),
        "precision": pick(["float64", "float64", "float32"]),
        "seed": seed,
    }
    if optimizer == "momentum":
        settings["optimizer.momentum"] = pick([0, 0.5, 0.9, 0.99])
    if optimizer == "adam":
        settings["optimizer.beta1"] = pick([0, 0.9, 0.9])
        settings["optimizer.beta2"] = pick([0.5, 0.9, 0.999, 0.999, 0.999999])
        settings["optimizer.eps"] = pick([1e-12, 1e-8, 1e-8, 1e-3])
    return " ".join(f"{k}={v}".replace(" ", "").replace("'", "") for k, v in settings.items())


def verdict_of(line, workers):
    job = job_for(line)
    started = {name: workers.get(name, impl.target) for name, impl in job.config.impl.items()}
    request = (job.spec, job.schedule, job.data, job.config.train.patience)
    histories = {name: worker.call("fit", *request)[0] for name, worker in started.items()}
    return compare(
        job, histories, lambda spec: {name: RemoteTrainer(w, spec) for name, w in started.items()}
    )


@pytest.mark.parametrize(
    "seeds",
    [
        range(4),
        *(pytest.param(range(n, n + 50), marks=pytest.mark.long) for n in range(0, 300, 50)),
    ],
    ids=str,
)
def test_no_false_alarm(workers, seeds):
    verdicts = {line: verdict_of(line, workers) for line in map(hostile_config, seeds)}
    print(Counter(verdict.kind for verdict in verdicts.values()))
    alarms = [f"{line}\n  {v.sentence}" for line, v in verdicts.items() if v.kind == "disagree"]
    assert not alarms, "\n".join(alarms)
