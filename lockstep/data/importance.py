"""Permutation importance: how much worse a model does when one column is shuffled."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import mean_loss
from lockstep.models.member import EnsembleMember
from lockstep.models.predictions import outputs_to_predictions, predictions_to_outputs

SAMPLE_ROWS = 2000  # from each split. A smaller split is shuffled several times


def permutation_importance(
    splits: Iterable[tuple[PreparedData, list[EnsembleMember]]],
) -> dict[str, float]:
    """Return the relative increase in held-out error from shuffling each column, largest first."""
    total_error, increase = 0.0, defaultdict[str, float](float)
    for data, members in splits:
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
    # A column meets only its own rows of the first weight matrix, so x @ weight is computed once.
    first_outputs = [member.network.layers["dense0"].predict(x) for member in members]

    def error(shuffled_inputs: list[int]) -> float:
        """Return the ensemble's error when these inputs are shuffled between the rows."""
        change = held_out.x[shuffled_rows[:, None], shuffled_inputs] - x[:, shuffled_inputs]
        predictions = []
        for member, z in zip(members, first_outputs, strict=True):
            z = z + change @ member.weights["dense0.weight"][shuffled_inputs]
            for layer in list(member.network.layers.values())[1:]:
                z = layer.predict(z)
            predictions.append(outputs_to_predictions(data.target, z))
        outputs = predictions_to_outputs(data.target, np.mean(predictions, axis=0))
        if data.target.classes:
            return mean_loss(metadata.spec.network.loss, outputs, y)
        return data.target.scale * mean_loss("mse", outputs, y) ** 0.5

    inputs_by_column = defaultdict[str, list[int]](list)
    for encoder, span in metadata.encoding.input_slices():
        inputs_by_column[encoder.column] += range(span.start, span.stop)
    return error([]), {column: error(inputs) for column, inputs in inputs_by_column.items()}
