"""Results that need a sentence rather than a column."""

from collections.abc import Iterator

import numpy as np

from lockstep.core.evaluation import class_indices
from lockstep.core.text import join_truncated, join_with_and, quote_text
from lockstep.results.run import Run
from lockstep.results.storage.histories import load_history, load_outputs
from lockstep.training.job import Job
from lockstep.training.trial import Trial
from lockstep_spec import Schedule, Tensors

DEFAULT_FOLDS, DEFAULT_TEST_SHARE = (5, 1), 0.2  # as in conf/config.yaml


def job_notes(job: Job, runs: list[Run]) -> list[str]:
    """Each is said once, and names its implementations unless it holds for them all."""
    trial = job.first
    lines = [*_without_effect(trial)]
    of_the_trials = (_confusion, _weights, _target) if len(job.trial_ids) == 1 else (_targets,)
    for note in (*of_the_trials, _never_predicted):
        names: dict[str, list[str]] = {}
        for run in runs:
            if text := note(trial, run):
                names.setdefault(text, []).append(run.impl)
        for text, impls in names.items():
            lines.append(
                f"{text}." if len(impls) == len(runs) else f"{text} ({join_with_and(impls)})."
            )
    return lines


def named_parameters(trial: Trial, weights: Tensors) -> dict[str, float]:
    """Each number by a name of its own. A single neuron's are named after its inputs."""
    if _is_neuron(trial):
        by_input = zip(trial.data.inputs, weights["dense0.weight"][:, 0], strict=True)
        return {f"w[{name}]": value for name, value in by_input} | {"b": weights["dense0.bias"][0]}
    return {
        f"{name}{list(index)}": tensor.item(index)
        for name, tensor in weights.items()
        for index in np.ndindex(tensor.shape)
    }


def _without_effect(trial: Trial) -> Iterator[str]:
    """These are no errors, since a sweep may hold some jobs to which they do apply."""
    model, split, schedule = trial.config.model, trial.config.split, trial.schedule
    if not model.hidden and (model.dropout or model.norm != "none"):
        yield "model.dropout and model.norm have no effect without a hidden layer."
    if split.kind != "cv" and (split.folds, split.repeats) != DEFAULT_FOLDS:
        yield "split.folds and split.repeats have no effect without split.kind=cv."
    if split.kind == "cv" and split.test != DEFAULT_TEST_SHARE:
        yield "split.test has no effect with split.kind=cv, where each fold is the test rows once."
    if trial.config.ensemble and trial.config.seeds == 1:
        yield "ensemble has no effect with one seed."
    if trial.config.importance and not (trial.data.test or trial.data.validation):
        yield "importance has no effect without test or validation rows."
    stepping = (schedule.step_epochs, schedule.step_factor)
    if schedule.decay != "step" and stepping != (Schedule.step_epochs, Schedule.step_factor):
        yield "train.step_epochs and train.step_factor have no effect without train.schedule=step."


def _is_neuron(trial: Trial) -> bool:
    return trial.spec.network.sizes[1:] == (1,)


def _confusion(trial: Trial, run: Run) -> str | None:
    if "test_tp" not in (scores := run.results[0].scores):
        return None
    kinds = ("tp", "fn", "fp", "tn")
    return "Test rows: " + ", ".join(f"{k.upper()} {scores[f'test_{k}']:,}" for k in kinds)


def _never_predicted(trial: Trial, run: Run) -> str | None:
    """Name the classes that no test row is given. A good accuracy can hide that."""
    classes = trial.data.target.classes
    if not classes or not trial.data.test or run.diverged:
        return None
    actual, predicted = set(class_indices(trial.data.test.y).tolist()), set[int]()
    for result in run.results:
        outputs = load_outputs(run.folder / result.trial_id.name)[1]
        predicted.update(class_indices(outputs).tolist())
    if not (missed := [quote_text(str(classes[at])) for at in sorted(actual - predicted)]):
        return None
    which = (
        f"The classes {join_truncated(missed)} are" if missed[1:] else f"The class {missed[0]} is"
    )
    hint = "" if trial.spec.class_weights else ". Try train.class_weight=balanced"
    return f"{which} never predicted for a test row{hint}"


def _weights(trial: Trial, run: Run) -> str | None:
    if not (_is_neuron(trial) and len(trial.data.inputs) <= 3) or run.diverged:
        return None
    named = named_parameters(trial, load_history(run.folder / trial.trial_id.name).weights)
    lead = "Weights" if trial.config.preprocess.scale == "none" else "Weights, in scaled units"
    return f"{lead}: " + ", ".join(f"{name} = {value:.6f}" for name, value in named.items())


def _target(trial: Trial, run: Run) -> str | None:
    if not (target := trial.monitoring.target_loss):
        return None
    if not (epochs := run.results[0].best.get("epochs_to_target")):
        return f"The training loss never reached {target}"
    unit = "step" if trial.plan().steps_per_epoch == 1 else "epoch"
    return f"The training loss reached {target} at {unit} {epochs:,}"


def _targets(trial: Trial, run: Run) -> str | None:
    if not (target := trial.monitoring.target_loss):
        return None
    count = sum("epochs_to_target" in result.best for result in run.results)
    return f"The training loss reached {target} in {count:,} of {len(run.results):,} trials"
