"""The sentences that are shown under a job's table of scores."""

from collections.abc import Iterator

import numpy as np

from lockstep.config.schema import Config
from lockstep.core.evaluation import class_indices
from lockstep.core.text import join_truncated, join_with_and, pluralize, quote_text
from lockstep.results.run import Run
from lockstep.results.storage.histories import load_history, load_outputs
from lockstep.training.job import Job
from lockstep.training.trial import Trial
from lockstep_spec import Schedule, Tensors
from lockstep_spec.layers import Dense

DEFAULT_FOLDS, DEFAULT_TEST_SHARE = (5, 1), 0.2  # as in conf/config.yaml
CONFUSION_CELLS = {
    "test_tp": "true positive",
    "test_fn": "false negative",
    "test_fp": "false positive",
    "test_tn": "true negative",
}


def job_notes(job: Job, runs: list[Run]) -> list[str]:
    """Return each note once. A note that holds for only some implementations names them."""
    notes = list(_ignored_settings(job.first_trial))
    for describe in (_confusion_note, _weights_note, _target_loss_note, _never_predicted_note):
        impls_by_note: dict[str, list[str]] = {}
        for run in runs:
            if note := describe(job.first_trial, run):
                impls_by_note.setdefault(note, []).append(run.impl)
        for note, impls in impls_by_note.items():
            names = "" if len(impls) == len(runs) else f" ({join_with_and(impls)})"
            notes.append(f"{note}{names}.")
    return notes


def named_parameters(trial: Trial, weights: Tensors) -> dict[str, float]:
    """Return every scalar parameter by name. A single neuron's are named after its inputs."""
    if _is_single_neuron(trial):
        by_input = zip(trial.data.inputs, weights["dense0.weight"][:, 0], strict=True)
        return {f"w[{name}]": value for name, value in by_input} | {"b": weights["dense0.bias"][0]}
    return {
        f"{name}{list(index)}": tensor.item(index)
        for name, tensor in weights.items()
        for index in np.ndindex(tensor.shape)
    }


def _ignored_settings(trial: Trial) -> Iterator[str]:
    """Point out settings without effect. They are not errors: other jobs may use them."""
    model, split, schedule = trial.config.model, trial.config.split, trial.schedule
    if model.layers is not None and (model.dropout or model.norm != "none"):
        yield "model.dropout and model.norm have no effect with model.layers. Add those as layers."
    elif model.is_dense and not model.hidden and (model.dropout or model.norm != "none"):
        yield "model.dropout and model.norm have no effect without a hidden layer."
    elif model.norm == "batch" and not trial.spec.network.has_batch_norm:
        yield "model.norm=batch has no effect on a model of text without model.hidden."
    if trial.data.input_shape.kind != "vector":
        yield from _ignored_without_columns(trial.config)
    if split.kind != "cv" and (split.folds, split.repeats) != DEFAULT_FOLDS:
        yield "split.folds and split.repeats have no effect without split.kind=cv."
    if split.kind == "cv" and split.test != DEFAULT_TEST_SHARE:
        yield "split.test has no effect with split.kind=cv, which tests on each fold in turn."
    if trial.config.ensemble and trial.config.seeds == 1:
        yield "ensemble has no effect with one seed."
    if trial.config.importance and not (trial.data.test or trial.data.validation):
        yield "importance has no effect without test or validation rows."
    step_decay = (schedule.step_epochs, schedule.step_factor)
    if schedule.decay != "step" and step_decay != (Schedule.step_epochs, Schedule.step_factor):
        yield "train.step_epochs and train.step_factor have no effect without train.schedule=step."


def _ignored_without_columns(config: Config) -> Iterator[str]:
    """Point out the settings that a network for images or text leaves unused."""
    settings = config.preprocess.model_dump(exclude={"scale"})
    # Each of these settings is off by default, apart from the one-hot categories.
    if used := [
        f"preprocess.{key}" for key, value in settings.items() if value and value != "one_hot"
    ]:
        yield f"{join_with_and(used)} can't apply to images or text."
    if config.importance:
        yield "importance is for the columns of a table, so it is left out for images and text."
    if config.baselines and config.dataset.text:
        yield "sklearn_boosting is left out, because it can't take TF-IDF's sparse matrix."


def _is_single_neuron(trial: Trial) -> bool:
    return trial.spec.network.layers == (Dense(1),)


def _confusion_note(trial: Trial, run: Run) -> str | None:
    """Spell out the confusion matrix of a single trial with two classes."""
    scores, classes = run.results[0].scores, trial.data.target.classes
    if len(run.results) > 1 or not classes or "test_tp" not in scores:
        return None
    counts = ", ".join(pluralize(int(scores[key]), name) for key, name in CONFUSION_CELLS.items())
    return f"With {quote_text(str(classes[1]))} as the positive class: {counts}"


def _weights_note(trial: Trial, run: Run) -> str | None:
    """List the weights of a single trial's neuron, if it has at most three inputs."""
    is_tiny = _is_single_neuron(trial) and len(trial.data.inputs) <= 3
    if len(run.results) > 1 or not is_tiny or run.diverged:
        return None
    parameters = named_parameters(trial, load_history(run.folder / trial.trial_id.name).weights)
    label = "Weights" if trial.config.preprocess.scale == "none" else "Weights, in scaled units"
    return f"{label}: " + ", ".join(f"{name} = {value:.6f}" for name, value in parameters.items())


def _target_loss_note(trial: Trial, run: Run) -> str | None:
    """Say when the loss reached train.target_loss or, with several trials, in how many."""
    if not (target := trial.monitoring.target_loss):
        return None
    if len(run.results) > 1:
        count = sum("epochs_to_target" in result.best for result in run.results)
        return f"The training loss reached {target} in {count:,} of {len(run.results):,} trials"
    if not (epochs := run.results[0].best.get("epochs_to_target")):
        return f"The training loss never reached {target}"
    unit = "step" if trial.plan().steps_per_epoch == 1 else "epoch"
    return f"The training loss reached {target} at {unit} {epochs:,}"


def _never_predicted_note(trial: Trial, run: Run) -> str | None:
    """Name the classes that are predicted for no test row, which a good accuracy can hide."""
    classes = trial.data.target.classes
    if not classes or not trial.data.test or run.diverged:
        return None
    missed = set(class_indices(trial.data.test.y).tolist())
    for result in run.results:
        _, test_outputs = load_outputs(run.folder / result.trial_id.name)
        missed -= set(class_indices(test_outputs).tolist())
    if not missed:
        return None
    names = join_truncated([quote_text(str(classes[index])) for index in sorted(missed)])
    subject = f"The classes {names} are" if len(missed) > 1 else f"The class {names} is"
    advice = "" if trial.spec.class_weights else ". Try train.class_weight=balanced"
    return f"{subject} never predicted for a test row{advice}"
