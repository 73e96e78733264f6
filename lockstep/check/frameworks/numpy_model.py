"""The reference that a hand-written network was confirmed against, as a model to compare."""

from functools import partial
from pathlib import Path

import numpy as np

from lockstep.check.frameworks.model import Inputs, InputSpec, Masks, Model, OutputGradients
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.recorder import Recorder, Scope
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.handwritten import backpropagation, formulas, reference
from lockstep.check.handwritten.config import ReferenceConfig
from lockstep.check.process.user_file import UserFile
from lockstep.errors import BadInput


class NumpyModel(Model):
    """Its variables are dense0.weight, dense0.bias and so on. None of the file's code runs."""

    framework = "numpy"

    def __init__(self, file: UserFile, config: ReferenceConfig) -> None:
        self.file, self.config = file, config
        shapes = [[(each.inputs, each.outputs), (each.outputs,)] for each in config.layers]
        zeros = [np.zeros(shape) for pair in shapes for shape in pair]
        self.weights = reference.weights_from_list(config, zeros)
        self.names = {key: f"dense{key[0]}.{key[1]}" for key in self.weights}

    @property
    def can_train(self) -> bool:
        return True

    def by_name(self, tensors: backpropagation.Weights) -> Weights:
        return {name: tensors[key] for key, name in self.names.items()}

    def to_rows(self, *inputs: Tensor) -> Tensor:
        """Return a batch as (rows, inputs). The other model may take it as images."""
        width = self.config.sizes[0]
        if [x[0].size for x in inputs] != [width]:
            raise BadInput(f"NETWORK declares one input of {width} values.")
        return inputs[0].reshape(-1, width).astype(float)

    def input_specs(self) -> list[InputSpec]:
        return [((self.config.sizes[0],), "float32")]

    def get_weights(self) -> Weights:
        return {name: each.copy() for name, each in self.by_name(self.weights).items()}

    def set_weights(self, weights: Weights) -> None:
        self.weights |= {
            key: np.array(weights[name], float)
            for key, name in self.names.items()
            if name in weights
        }

    def trainable(self) -> dict[str, bool]:
        return dict.fromkeys(self.names.values(), True)

    def predict(self, inputs: Inputs) -> list[Tensor]:
        return [reference.predict(self.config, self.weights, self.to_rows(*inputs))]

    def trace(self, inputs: Inputs, training: bool) -> Graph:
        recorder = Recorder(self.get_weights(), np.asarray)
        first = recorder.add_input(inputs[0])
        x = recorder.apply("reshape", self.to_rows, first)
        for index, layer in enumerate(self.config.layers):
            name, activation = f"dense{index}", layer.activation
            kernel = recorder.whole(f"{name}.weight")
            bias = recorder.whole(f"{name}.bias") if layer.has_bias else None
            is_left_to_loss = self.config.predicts_logits and index == len(self.config.layers) - 1
            with recorder.inside(Scope(name, is_built_in=True, is_leaf=True, layer_type="Dense")):
                [x] = recorder.layer("dense", [x], {"kernel": kernel, "bias": bias}, {})
                if activation != "linear" and not is_left_to_loss:
                    x = recorder.apply(activation, partial(formulas.activate, layer), x)
        recorder.bind(output := recorder.values[x], x)
        return recorder.finish("", self.framework, [first], [output])

    def has_embedding(self) -> bool:
        return False

    def statistics_after(self, inputs: Inputs) -> Weights:
        return self.get_weights()

    def gradients(
        self, inputs: Inputs, output_gradients: OutputGradients, masks: Masks, through_stops: bool
    ) -> Weights:
        [gradient] = output_gradients(self.predict(inputs))
        forward = _WithoutLoss(self.config, self.weights, self.to_rows(*inputs))
        return self.by_name(forward.gradients(gradient, 1.0, lambda key, _: self.weights[key]))

    def set_eps(self, variable: str, eps: float) -> None:
        raise NotImplementedError("A hand-written network has no norms.")

    def save_weights(self, path: Path) -> None:
        raise NotImplementedError("A hand-written network has no weights of its own.")

    def load_weights(self, path: Path) -> None:
        raise NotImplementedError("A hand-written network has no weights of its own.")


class _WithoutLoss(backpropagation.ForwardPass):
    """Backpropagates a gradient of the outputs, which it is given in place of the targets."""

    def _output_error(self, y: Tensor) -> Tensor:
        if self.config.predicts_logits:
            return y
        return formulas.activation_backward(self.config.layers[-1], y, self.z[-1], self.a[-1])
