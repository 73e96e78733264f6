"""Permutation importance: how much worse a model does when one column is shuffled."""

from collections.abc import Iterable

import numpy as np

from lockstep.core.arrays import DataSplit, PreparedData
from lockstep.core.evaluation import mean_loss
from lockstep.models.member import EnsembleMember
from lockstep.models.predictions import outputs_to_predictions, predictions_to_outputs
from lockstep_spec import Array

ROWS = 2000  # of each split. Fewer are shuffled several times over


def permutation_importance(
    splits: Iterable[tuple[PreparedData, list[EnsembleMember]]],
) -> dict[str, float]:
    """The share by which each column's shuffling raises the error on held-out rows, from the
    largest. The error is the log loss or the RMSE, of each split's members together."""
    whole, growth = 0.0, dict[str, float]()
    for data, members in splits:
        error, shuffled = _errors(data, data.test or data.validation, members)
        whole += error
        for column, each in shuffled.items():
            growth[column] = growth.get(column, 0) + each - error
    ranked = sorted(growth, key=growth.__getitem__, reverse=True)
    return {column: growth[column] / whole for column in ranked} if whole else {}


def _errors(
    data: PreparedData, part: DataSplit, members: list[EnsembleMember]
) -> tuple[float, dict[str, float]]:
    random, loss = np.random.default_rng(0), members[0].metadata.spec.network.loss
    rounds = range(max(1, ROWS // len(part)))
    rows = np.concatenate([random.permutation(len(part))[:ROWS] for _ in rounds])
    x, y, donors = part.x[rows], part.y[rows], random.permutation(rows)
    # A column reaches only its own rows of the first matrix, so the rest of that product stays.
    firsts = [member.network.layers["dense0"].predict(x) for member in members]

    def error(inputs: list[int]) -> float:
        change = part.x[donors[:, None], inputs] - x[:, inputs]
        answers = [
            outputs_to_predictions(
                data.target, _rest(each, z + change @ each.weights["dense0.weight"][inputs])
            )
            for each, z in zip(members, firsts, strict=True)
        ]
        outputs = predictions_to_outputs(data.target, np.mean(answers, axis=0))
        if data.target.classes:
            return mean_loss(loss, outputs, y)
        return data.target.scale * mean_loss("mse", outputs, y) ** 0.5

    by_column: dict[str, list[int]] = {}
    for encoder, place in members[0].metadata.encoding.places():
        by_column.setdefault(encoder.column, []).extend(range(place.start, place.stop))
    return error([]), {column: error(inputs) for column, inputs in by_column.items()}


def _rest(member: EnsembleMember, z: Array) -> Array:
    for layer in list(member.network.layers.values())[1:]:
        z = layer.predict(z)
    return z
