"""Reading one call of nn.RNN, nn.LSTM or nn.GRU as a layer for each level and direction."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from lockstep.check.frameworks.torch_layers import view_of
from lockstep.check.graph.layers import RECURRENT_SETTINGS
from lockstep.check.graph.recorder import Recorder
from lockstep.check.graph.views import Tensor, View

CELL_FUNCTIONS = ("lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell")
ROLES = ("kernel", "recurrent_kernel", "bias", "recurrent_bias")


def record_recurrent(recorder: Recorder, name: str, args: Any, rate: float, result: Any) -> bool:
    """Return False if the layers can't be described, as with an LSTM that has a projection."""
    is_packed = torch.is_tensor(args[1]) and not args[1].is_floating_point()
    states, parameters, has_bias, levels, _, training, is_bidirectional = args[1 + is_packed :][:7]
    directions, roles = 1 + is_bidirectional, ROLES if has_bias else ROLES[:2]
    views = [view for tensor in parameters if (view := view_of(recorder, tensor))]
    if len(views) != levels * directions * len(roles):
        return False

    if is_packed:
        layout: _Padded | _Packed = _Packed(recorder, args[1].numpy())
    else:
        layout = _Padded(is_batch_first=args[8])
    kind, _, activation = name.partition("_")
    settings = RECURRENT_SETTINGS | {"activation": activation or "tanh", "mask": layout.mask}
    states = [recorder.value_of(each) for each in (states if kind == "lstm" else [states])]
    is_zero = not any(recorder.values[s].any() or s in recorder.parameters for s in states)
    initial = [] if is_zero else [recorder.apply("sort", layout.unsort, s) for s in states]

    x, final = recorder.apply("transpose", layout.read, recorder.value_of(args[0])), []
    for level in range(levels):
        if level and rate and training:
            x = recorder.dropout(x, rate=rate)
        sequences = []
        for direction in range(directions):
            number = level * directions + direction
            own = views[number * len(roles) :]
            sequence, *last = recorder.layer(
                kind,
                [x, *(recorder.apply("select", itemgetter(number), s) for s in initial)],
                _weights(kind, own[: len(roles)]),
                settings | {"reverse": bool(direction)},
            )
            sequences.append(sequence)
            final.append(last)
        x = recorder.apply("concat", lambda *x: np.concatenate(x, -1), *sequences, kind="concat")
    recorder.bind(result[0], recorder.apply("transpose", layout.write, x))
    for tensor, values in zip(result[1:], zip(*final, strict=True), strict=True):
        recorder.bind(tensor, recorder.apply("stack", layout.stack, *values))
    return True


def record_cell(recorder: Recorder, name: str, args: Any, result: Any) -> bool:
    """Record a call of nn.RNNCell, nn.LSTMCell or nn.GRUCell. Return False if it is none."""
    if name not in CELL_FUNCTIONS:
        return False
    x, states, *parameters = (each for each in args if each is not None)
    views = [view for tensor in parameters if (view := view_of(recorder, tensor))]
    if len(views) < len(parameters):
        return False
    kind, _, activation = name.removesuffix("_cell").partition("_")
    states, result = (each if kind == "lstm" else [each] for each in (states, result))
    settings = RECURRENT_SETTINGS | {"activation": activation or "tanh"}
    recorder.cell(kind, x, states, result, _weights(kind, views), settings)
    return True


def _weights(kind: str, views: list[View]) -> dict[str, View | None]:
    """Transpose the kernels, and put a GRU's gates in Keras' order."""
    if kind == "gru":
        order = np.arange(views[0].shape[0]).reshape(3, -1)[[1, 0, 2]].ravel()
        views = [view.take(order, axis=0) for view in views]
    views = [view.transpose(1, 0) if len(view.shape) == 2 else view for view in views]
    return dict(zip(ROLES, views, strict=False))


class _Padded:
    """Converts between a padded batch of sequences and (batch, time, features)."""

    mask = None

    def __init__(self, is_batch_first: bool) -> None:
        self.read: Callable[[Tensor], Tensor] = lambda x: x if is_batch_first else x.swapaxes(0, 1)
        self.write = self.read

    def unsort(self, states: Tensor) -> Tensor:
        return states

    def stack(self, *states: Tensor) -> Tensor:
        return np.stack(states)


class _Packed:
    """Converts between a packed sequence and (batch, time, features), in the batch's own order."""

    def __init__(self, recorder: Recorder, batch_sizes: Tensor) -> None:
        self.order, length = np.arange(batch_sizes[0]), len(batch_sizes)
        producers = {value: node for node in recorder.nodes for value in node.outputs}
        packings = [node for node in recorder.nodes if node.operation == "pack_padded_sequence"]
        if packings:
            padded = packings[-1].inputs[0]
            first, second = recorder.values[padded].shape[:2]
            length = second if first == len(self.order) and second >= length else first
            if (sorting := producers.get(padded)) and sorting.operation == "index_select":
                self.order = recorder.values[sorting.inputs[1]]
        self.steps = np.repeat(np.arange(len(batch_sizes)), batch_sizes)
        self.rows = np.concatenate([self.order[:size] for size in batch_sizes])
        self.mask = np.zeros((len(self.order), length), bool)
        self.mask[self.rows, self.steps] = True

    def read(self, data: Tensor) -> Tensor:
        padded = np.zeros((*self.mask.shape, data.shape[-1]), data.dtype)
        padded[self.rows, self.steps] = data
        return padded

    def write(self, padded: Tensor) -> Tensor:
        return padded[self.rows, self.steps]

    def unsort(self, states: Tensor) -> Tensor:
        return states[:, np.argsort(self.order)]

    def stack(self, *states: Tensor) -> Tensor:
        return np.stack(states)[:, self.order]
