"""Permutation importance: how much worse a model does when one column is shuffled."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import mean_loss
from lockstep.models.encoding import TableEncoding
from lockstep.models.member import EnsembleMember
from lockstep.models.predictions import outputs_to_predictions, predictions_to_outputs
from lockstep_spec import Array
from lockstep_spec.layers import Dense

SAMPLE_ROWS = 2000  # from each split. A smaller split is shuffled several times


def permutation_importance(
    splits: Iterable[tuple[PreparedData, list[EnsembleMember]]],
) -> dict[str, float]:
    """Return the relative increase in held-out error from shuffling each column, largest first.

    Images and texts have no columns to shuffle, so for them the result is empty.
    """
    total_error, increase = 0.0, defaultdict[str, float](float)
    for data, members in splits:
        if not data.inputs:
            break
        error, shuffled_errors = _errors(data, members)
        total_error += error
        for column, shuffled_error in shuffled_errors.items():
            increase[column] = increase[column] + shuffled_error - error
    ranked = sorted(increase, key=increase.__getitem__, reverse=True)
    return {column: increase[column] / total_error for column in ranked} if total_error else {}


def _errors(data: PreparedData, members: list[EnsembleMember]) -> tuple[float, dict[str, float]]:
    """Return the ensemble's log loss or RMSE: unshuffled, and with each column shuffled."""
    held_out, metadata = data.test or data.validation, members[0].metadata
    random, repeats = np.random.default_rng(0), range(max(1, SAMPLE_ROWS // len(held_out)))
    rows = np.concatenate([random.permutation(len(held_out))[:SAMPLE_ROWS] for _ in repeats])
    x, y, shuffled_rows = held_out.x[rows], held_out.y[rows], random.permutation(rows)
    networks = [_outputs_with_change(member, x) for member in members]

    def error(shuffled_inputs: list[int]) -> float:
        """Return the ensemble's error when these inputs are shuffled between the rows."""
        change = held_out.x[shuffled_rows[:, None], shuffled_inputs] - x[:, shuffled_inputs]
        predictions = [
            outputs_to_predictions(data.target, network(shuffled_inputs, change))
            for network in networks
        ]
        outputs = predictions_to_outputs(data.target, np.mean(predictions, axis=0))
        if data.target.classes:
            return mean_loss(metadata.spec.network.loss, outputs, y)
        return data.target.scale * mean_loss("mse", outputs, y) ** 0.5

    inputs_by_column = defaultdict[str, list[int]](list)
    assert isinstance(metadata.encoding, TableEncoding)
    for encoder, span in metadata.encoding.input_slices():
        inputs_by_column[encoder.column] += range(span.start, span.stop)
    return error([]), {column: error(inputs) for column, inputs in inputs_by_column.items()}


def _outputs_with_change(member: EnsembleMember, x: Array) -> Callable[[list[int], Array], Array]:
    """Return a function that gives the network's outputs when a change is added to some inputs."""
    first, *rest = member.metadata.spec.network.tree

    def from_the_start(inputs: list[int], change: Array) -> Array:
        changed = x.copy()
        changed[:, inputs] += change
        return member.outputs(changed)

    if not isinstance(first.spec, Dense):
        return from_the_start
    # A column meets only its own rows of the first weight matrix, so x @ weight is computed once.
    layers, weight = member.network.layers, member.weights[f"{first.name}.weight"]
    first_outputs = layers[first.name].predict(x)

    def from_the_second_layer(inputs: list[int], change: Array) -> Array:
        z = first_outputs + change @ weight[inputs]
        for node in rest:
            z = layers[node.name].predict(z)
        return z

    return from_the_second_layer
