"""Reading Keras' own layers into the layouts that every framework shares."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import layers

from lockstep.check.graph.functions import ACTIVATIONS
from lockstep.check.graph.layers import RECURRENT_SETTINGS, same_padding
from lockstep.check.graph.recorder import Recorder
from lockstep.check.graph.views import View

CELLS = {layers.SimpleRNNCell: "rnn", layers.LSTMCell: "lstm", layers.GRUCell: "gru"}


class LayerReader:
    def __init__(self, recorder: Recorder, variables: dict[str, keras.Variable]) -> None:
        self.recorder = recorder
        self.names = {id(variable): name for name, variable in variables.items()}
        readers: dict[Callable[..., None], list[Any]] = {
            self._dense: [layers.Dense],
            self._embedding: [layers.Embedding],
            self._conv: [layers.Conv1D, layers.Conv2D, layers.Conv3D],
            self._depthwise: [layers.DepthwiseConv2D, layers.SeparableConv2D],
            self._transposed: [layers.Conv2DTranspose],
            self._batch_norm: [layers.BatchNormalization],
            self._layer_norm: [layers.LayerNormalization, layers.RMSNormalization],
            self._group_norm: [layers.GroupNormalization],
            self._cell: [*CELLS],
            self._recurrent: [layers.RNN, layers.SimpleRNN, layers.LSTM, layers.GRU],
        }
        # By `call`, which the other ranks share, and which a subclass may override.
        self.readers = {each.call: read for read, classes in readers.items() for each in classes}

    def knows(self, layer: Any) -> bool:
        if type(layer).call not in self.readers or getattr(layer, "rms_scaling", False):
            return False
        if isinstance(layer, (layers.RNN, *CELLS)):
            cell = getattr(layer, "cell", layer)
            is_usual = type(cell) in CELLS and not getattr(layer, "stateful", False)
            return is_usual and all(name in ACTIVATIONS for name in _activation_names(cell))
        has_own_kernel = id(getattr(layer, "kernel", None)) in self.names  # not so with LoRA
        return has_own_kernel or not hasattr(layer, "kernel")

    def record(self, layer: Any, args: Any, kwargs: dict[str, Any], outputs: Any) -> None:
        """Record a call that was made without the layer's activation."""
        x = args[0] if args else next(iter(kwargs.values()))
        if args[1:]:
            kwargs = kwargs | dict.fromkeys(("initial_state", "states"), args[1])
        self.readers[type(layer).call](layer, x, outputs, kwargs)

    def _view(self, variable: keras.Variable | None) -> Any:
        return None if variable is None else self.recorder.whole(self.names[id(variable)])

    def _dense(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        weights = {"kernel": self._view(layer.kernel), "bias": self._view(layer.bias)}
        self.recorder.layer_along([-1], "dense", x, y, weights, {})

    def _embedding(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        table = {"table": self._view(layer.embeddings)}
        self.recorder.layer_along([-1], "embedding", x, y, table, {"max_norm": None})

    def _conv(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        weights = {"kernel": self._view(layer.kernel), "bias": self._view(layer.bias)}
        settings = _conv_settings(layer, x.shape, layer.groups)
        self.recorder.layer_along([_channel_axis(layer)], "conv", x, y, weights, settings)

    def _depthwise(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        """A separable convolution is a depthwise one, and then one with a window of 1."""
        recorder, axis, bias = self.recorder, _channel_axis(layer), self._view(layer.bias)
        is_separable = hasattr(layer, "pointwise_kernel")
        kernel = self._view(layer.depthwise_kernel if is_separable else layer.kernel)
        weights = {"kernel": kernel.reshape(*layer.kernel_size, 1, -1)}
        settings = _conv_settings(layer, x.shape, groups=x.shape[axis])
        value = recorder.apply(
            "transpose", lambda x: np.moveaxis(x, axis, -1), recorder.value_of(x)
        )
        if is_separable:
            [value] = recorder.layer("conv", [value], weights, settings)
            weights, ones = {"kernel": self._view(layer.pointwise_kernel)}, (1,) * layer.rank
            settings = settings | {"stride": ones, "dilation": ones, "groups": 1}
            settings["padding"] = ((0, 0),) * layer.rank
        output = np.moveaxis(np.asarray(y), axis, -1)
        [value] = recorder.layer("conv", [value], weights | {"bias": bias}, settings, output)
        recorder.bind(y, recorder.apply("transpose", lambda y: np.moveaxis(y, -1, axis), value))

    def _transposed(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        cuts = []
        sizes = zip(_image_size(layer, x.shape), _image_size(layer, y.shape), strict=True)
        for (size, output), span, stride in zip(sizes, _spans(layer), layer.strides, strict=True):
            excess = (size - 1) * stride + span - output
            before = max(excess, 0) // 2 if layer.padding == "same" else 0
            cuts.append((before, excess - before))
        kernel = self._view(layer.kernel).transpose(*range(layer.rank), layer.rank + 1, layer.rank)
        weights = {"kernel": kernel, "bias": self._view(layer.bias)}
        settings = {"stride": layer.strides, "dilation": layer.dilation_rate}
        settings |= {"groups": 1, "padding": tuple(cuts)}
        self.recorder.layer_along([_channel_axis(layer)], "conv_transpose", x, y, weights, settings)

    def _norm_weights(self, layer: Any) -> dict[str, View | None]:
        variables = {"scale": "gamma", "bias": "beta"}
        variables |= {"mean": "moving_mean", "variance": "moving_variance"}
        if isinstance(layer, layers.RMSNormalization):
            variables = {"scale": "scale"}
        views = {role: self._view(getattr(layer, name, None)) for role, name in variables.items()}
        return {role: view and view.reshape(-1) for role, view in views.items()}

    def _batch_norm(self, layer: Any, x: Any, y: Any, kwargs: dict[str, Any]) -> None:
        is_training = bool(kwargs.get("training") and layer.trainable)
        settings = {"eps": layer.epsilon, "batch_statistics": is_training}
        weights = self._norm_weights(layer)
        self.recorder.layer_along([layer.axis], "batch_norm", x, y, weights, settings)

    def _layer_norm(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        kind = "rms_norm" if isinstance(layer, layers.RMSNormalization) else "layer_norm"
        axes = sorted(int(axis) % len(x.shape) for axis in np.atleast_1d(layer.axis))
        weights = self._norm_weights(layer)
        self.recorder.layer_along(axes, kind, x, y, weights, {"eps": layer.epsilon})

    def _group_norm(self, layer: Any, x: Any, y: Any, _: Any) -> None:
        settings = {"eps": layer.epsilon, "groups": layer.groups}
        weights = self._norm_weights(layer)
        self.recorder.layer_along([layer.axis], "group_norm", x, y, weights, settings)

    def _read_cell(self, cell: Any) -> tuple[dict[str, View | None], dict[str, Any]]:
        roles = ("kernel", "recurrent_kernel", "bias")
        weights = {role: self._view(getattr(cell, role)) for role in roles}
        if (bias := weights["bias"]) and len(bias.shape) == 2:
            rows = [bias.take(range(row, row + 1), axis=0).reshape(-1) for row in (0, 1)]
            weights["bias"], weights["recurrent_bias"] = rows
        activation, gate_activation = _activation_names(cell)
        settings: dict[str, Any] = {"activation": activation, "gate_activation": gate_activation}
        settings["reset_after"] = getattr(cell, "reset_after", True)
        return weights, RECURRENT_SETTINGS | settings

    def _cell(self, cell: Any, x: Any, outputs: Any, kwargs: dict[str, Any]) -> None:
        states, new_states = (keras.tree.flatten(each) for each in (kwargs["states"], outputs[1]))
        self.recorder.cell(CELLS[type(cell)], x, states, new_states, *self._read_cell(cell))

    def _recurrent(self, layer: Any, x: Any, outputs: Any, kwargs: dict[str, Any]) -> None:
        recorder, cell = self.recorder, layer.cell
        weights, settings = self._read_cell(cell)
        if (mask := keras.tree.flatten(kwargs.get("mask"))[0]) is not None:
            settings["mask"] = np.asarray(mask).reshape(x.shape[:2])
        settings |= {"reverse": layer.go_backwards, "zeroes_masked": layer.zero_output_for_mask}
        value = recorder.value_of(x)
        rates = cell.rates_switched_off if kwargs.get("training") else {}
        if rates.get("dropout"):
            value = recorder.dropout(value, rate=rates["dropout"])
        settings["recurrent_dropout"] = rates.get("recurrent_dropout", 0)
        initial = [s for s in keras.tree.flatten(kwargs.get("initial_state")) if s is not None]
        inputs = [value, *map(recorder.value_of, initial)]
        sequence, *states = recorder.layer(CELLS[type(cell)], inputs, weights, settings)
        if layer.go_backwards:
            sequence = recorder.apply("flip", lambda x: x[:, ::-1], sequence)
        if layer.return_sequences:
            output = sequence
        elif layer.zero_output_for_mask:
            output = recorder.apply("select", lambda x: x[:, -1], sequence)
        else:
            output = states[0]
        for tensor, value in zip(keras.tree.flatten(outputs), [output, *states], strict=False):
            recorder.bind(tensor, value)


def _activation_names(cell: Any) -> list[str]:
    functions: list[Any] = [getattr(cell, "activation", None)]
    functions.append(getattr(cell, "recurrent_activation", keras.activations.sigmoid))
    is_keras = [getattr(each, "__module__", "").startswith("keras.") for each in functions]
    return [each.__name__ if own else "" for each, own in zip(functions, is_keras, strict=True)]


def _channel_axis(layer: Any) -> int:
    return -1 if layer.data_format == "channels_last" else 1


def _image_size(layer: Any, shape: Any) -> list[int]:
    return list(shape[1:-1] if layer.data_format == "channels_last" else shape[2:])


def _spans(layer: Any) -> list[int]:
    window = zip(layer.kernel_size, layer.dilation_rate, strict=True)
    return [(size - 1) * dilation + 1 for size, dilation in window]


def _conv_settings(layer: Any, shape: Any, groups: int) -> dict[str, Any]:
    padding = []
    for size, span, stride in zip(
        _image_size(layer, shape), _spans(layer), layer.strides, strict=True
    ):
        same = same_padding(size, span, stride)
        padding.append({"valid": (0, 0), "causal": (span - 1, 0), "same": same}[layer.padding])
    return {
        "stride": tuple(layer.strides),
        "dilation": tuple(layer.dilation_rate),
        "groups": groups,
        "padding": tuple(padding),
        "padding_mode": "zeros",
    }
