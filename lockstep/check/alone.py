"""Checking one Keras, PyTorch or Flax file for the mistakes that need no second model."""

from collections.abc import Iterator

import numpy as np

from lockstep.check.frameworks.model import Inputs, Model
from lockstep.check.frameworks.wording import POSSESSIVES, TITLES, for_framework
from lockstep.check.graph.functions import ACTIVATIONS
from lockstep.check.graph.graph import Graph, Node
from lockstep.check.graph.tolerance import is_close
from lockstep.check.ports import randomness, tracing
from lockstep.check.ports.batches import InputOptions, supply
from lockstep.check.ports.causes.layer_causes import DEFAULT_EPS
from lockstep.check.ports.dropout import active_dropouts
from lockstep.check.ports.matching.difference import merge_repeats
from lockstep.check.report import Finding, Report
from lockstep.check.side import Side
from lockstep.check.training.stage import check_training
from lockstep.core import keras_defaults

SQUASHING = ("softmax", "sigmoid")


def check_alone(side: Side, options: InputOptions, steps: int) -> Report:
    report = Report(f"{side.name}, by itself.")
    _, origin = supply([side], options)
    side.call(tracing.randomize, side.batches[0], 0)
    report.findings += merge_repeats(side.call(_forward_findings, side.batches[0], side.name))
    randomness.check_keys(side, report)
    report.covered.append(
        f"Predicting: a batch {origin} was traced, to look for a doubled softmax or sigmoid, and "
        "for dropout or BatchNorm in training mode. No numbers were compared with another model's."
    )
    if side.can_train:
        check_training(side, steps, report)
    else:
        report.covered.append("Training was not checked: the file has no loss and optimizer.")
    return report


def _forward_findings(model: Model, inputs: Inputs, name: str) -> list[Finding]:
    graph = tracing.trace(model, inputs, False, name)
    return [
        *_training_mode(graph),
        *_doubled_activations(graph),
        *_keras_defaults(graph),
        *_flax_defaults(graph),
    ]


def _finding(graph: Graph, node: Node, cause: str, kind: str, fix: str) -> Finding:
    return Finding("forward", graph.name_near(node), cause, kind, fix, node.place)


def _training_mode(graph: Graph) -> Iterator[Finding]:
    fix = for_framework(
        graph.framework,
        "Don't pass training=True.",
        "Call eval() before predicting, and give functions training=self.training.",
        "Let deterministic and use_running_average follow the model's mode.",
    )
    for node in active_dropouts(graph):
        yield _finding(graph, node, "Dropout is left in training mode when predicting.", "bug", fix)
    for node in graph.nodes:
        if node.settings.get("batch_statistics") and "mean" in node.weights:
            cause = "BatchNorm is left in training mode when predicting."
            yield _finding(graph, node, cause, "bug", fix)


def _doubled_activations(graph: Graph) -> Iterator[Finding]:
    for node in graph.nodes:
        if (name := node.operation.lower()) in SQUASHING:
            x = graph.values[node.inputs[0]]
            earlier = [
                each for each in graph.ancestors(node.inputs) if each.operation.lower() == name
            ]
            if any(
                np.array_equal(graph.values[each.outputs[0]].ravel(), x.ravel()) for each in earlier
            ):
                yield _finding(graph, node, f"The {name} is applied twice.", "bug", "Remove one.")


def _batch_norm_convention(graph: Graph, node: Node) -> Finding:
    whose, title = POSSESSIVES[graph.framework], TITLES[graph.framework]
    cause = f"{whose} BatchNorm keeps the biased variance, with a default momentum of 0.99."
    fix = f"PyTorch's keeps the unbiased one, and its default of 0.1 equals 0.9 in {title}."
    return _finding(graph, node, cause, "convention", fix)


def _keras_defaults(graph: Graph) -> Iterator[Finding]:
    """Say where a Keras model would differ from its line-by-line port."""
    for node in graph.nodes if graph.framework == "keras" else []:
        if node.family == "norm" and node.settings["eps"] == keras_defaults.NORM_EPS:
            cause = f"The norm's eps is Keras' default of {keras_defaults.NORM_EPS:g}."
            yield _finding(graph, node, cause, "convention", "PyTorch's default is 1e-05.")
        if node.kind == "batch_norm":
            yield _batch_norm_convention(graph, node)
        slopes = (keras_defaults.LEAKY_RELU_SLOPE, keras_defaults.LEAKY_RELU_LAYER_SLOPE)
        if node.operation == "LeakyRelu":
            slope = graph.values[node.outputs[0]].min() / graph.values[node.inputs[0]].min()
            if np.isclose(slope, slopes).any():
                cause = f"Leaky ReLU's slope is {slope:.2g}, as it is by default in Keras."
                yield _finding(graph, node, cause, "convention", "PyTorch's default is 0.01.")


def _flax_defaults(graph: Graph) -> Iterator[Finding]:
    """Say where a Flax model would differ from its line-by-line port."""
    for node in graph.nodes if graph.framework == "flax" else []:
        _, in_torch, in_flax = DEFAULT_EPS.get(node.kind, (0, 0, 0))
        if in_torch != in_flax == node.settings.get("eps"):
            cause = f"The norm's eps is Flax's default of {in_flax:g}."
            yield _finding(
                graph, node, cause, "convention", f"PyTorch's default is {in_torch:.2g}."
            )
        if node.kind == "batch_norm":
            yield _batch_norm_convention(graph, node)
        if node.operation == "gelu":
            x, y = (graph.values[values[0]] for values in (node.inputs, node.outputs))
            if is_close(y, ACTIVATIONS["gelu_tanh"](x)):
                cause = "GELU is the tanh approximation, as it is by default in Flax."
                yield _finding(
                    graph, node, cause, "convention", "PyTorch's default is the exact one."
                )
