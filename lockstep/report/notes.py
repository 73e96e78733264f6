"""Results that need a sentence rather than a column."""

from collections.abc import Iterator

import numpy as np

from lockstep.comparison.verdict import listed
from lockstep.runs.job import Job
from lockstep.runs.run import Run
from lockstep_spec import Schedule, Tensors


def notes(job: Job, runs: list[Run]) -> list[str]:
    """Each is said once, and names its implementations unless it holds for them all."""
    lines = [*_without_effect(job)]
    for note in (_confusion, _weights, _target):
        names: dict[str, list[str]] = {}
        for run in runs:
            if text := note(job, run):
                names.setdefault(text, []).append(run.impl)
        for text, impls in names.items():
            lines.append(f"{text}." if len(impls) == len(runs) else f"{text} ({listed(impls)}).")
    return lines


def parameters(job: Job, weights: Tensors) -> dict[str, float]:
    """Each number by a name of its own. A single neuron's are named after its inputs."""
    if _is_neuron(job):
        by_input = zip(job.data.inputs, weights["dense0.weight"][:, 0], strict=True)
        return {f"w[{name}]": value for name, value in by_input} | {"b": weights["dense0.bias"][0]}
    return {
        f"{name}{list(index)}": tensor.item(index)
        for name, tensor in weights.items()
        for index in np.ndindex(tensor.shape)
    }


def _without_effect(job: Job) -> Iterator[str]:
    """These are no errors, since a sweep may hold some jobs to which they do apply."""
    model, schedule = job.config.model, job.schedule
    if not model.hidden and (model.dropout or model.norm != "none"):
        yield "model.dropout and model.norm have no effect without a hidden layer."
    stepping = (schedule.step_epochs, schedule.step_factor)
    if schedule.decay != "step" and stepping != (Schedule.step_epochs, Schedule.step_factor):
        yield "train.step_epochs and train.step_factor have no effect without train.schedule=step."


def _is_neuron(job: Job) -> bool:
    return job.spec.network.sizes[1:] == (1,)


def _confusion(job: Job, run: Run) -> str | None:
    if "test_tp" not in run.scores:
        return None
    kinds = ("tp", "fn", "fp", "tn")
    return "Test rows: " + ", ".join(f"{k.upper()} {run.scores[f'test_{k}']:,}" for k in kinds)


def _weights(job: Job, run: Run) -> str | None:
    if not (_is_neuron(job) and len(job.data.inputs) <= 3 and run.history.weights):
        return None
    named = parameters(job, run.history.weights)
    lead = "Weights" if job.config.preprocess.scale == "none" else "Weights, in scaled units"
    return f"{lead}: " + ", ".join(f"{name} = {value:.6f}" for name, value in named.items())


def _target(job: Job, run: Run) -> str | None:
    if not (target := job.stopping.target_loss):
        return None
    if not (epochs := run.history.best.get("epochs_to_target")):
        return f"The training loss never reached {target}"
    unit = "step" if job.plan().steps_per_epoch == 1 else "epoch"
    return f"The training loss reached {target} at {unit} {epochs:,}"
