"""The layers that have weights, in NumPy and with the features on the last axis.

A traced layer is a kind, settings and weights. These functions compute it from that description,
so a cause can be confirmed by changing one setting and computing the layer again.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from lockstep.check.graph.functions import ACTIVATIONS
from lockstep.check.graph.views import Tensor

Settings = Mapping[str, Any]
Roles = Mapping[str, Tensor]  # a layer's weights by their role, such as "kernel"
RECURRENT_SETTINGS: dict[str, Any] = {  # as PyTorch's layers have them
    "activation": "tanh",
    "gate_activation": "sigmoid",
    "reset_after": True,
    "reverse": False,
    "mask": None,
    "lengths": None,  # A backward layer with these starts at each row's end, and then its padding.
    "zeroes_masked": True,
}
CANDIDATE_BIASES = {
    "bias": "candidate_bias",
    "recurrent_bias": "recurrent_candidate_bias",
}  # of a GRU
PAD_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def compute(kind: str, settings: Settings, weights: Roles, inputs: list[Tensor]) -> list[Tensor]:
    """Return a layer's outputs. A recurrent layer gives its sequence, and then its last states."""
    with np.errstate(all="ignore"):
        if kind in CELLS:
            return _recurrent(CELLS[kind], settings, weights, *inputs)
        return [FORMULAS[kind](settings, weights, inputs[0]) + weights.get("bias", 0)]


def same_padding(size: int, span: int, stride: int) -> tuple[int, int]:
    """Return the cells that Keras' and Flax's "same" padding adds before and after an axis."""
    total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
    return total // 2, total - total // 2


def flipped(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverse each sequence, and leave its padding at the end. Doing it twice undoes it."""
    steps = (lengths[:, None] - 1 - np.arange(x.shape[1])) % x.shape[1]
    return x[np.arange(len(x))[:, None], steps]


def _dense(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    kernel = weights["kernel"]  # (inputs, outputs)
    return (x.reshape(-1, x.shape[-1]) @ kernel).reshape(*x.shape[:-1], kernel.shape[1])


def _embedding(settings: Settings, weights: Roles, ids: Tensor) -> Tensor:
    rows = weights["table"][ids.astype(np.int64)]
    if limit := settings["max_norm"]:
        return rows * np.minimum(1, limit / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-7))
    return rows


def _conv(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    kernel = weights["kernel"]  # (*window, inputs / groups, outputs)
    mode: Any = PAD_MODES[settings["padding_mode"]]
    x = np.pad(x, [(0, 0), *settings["padding"], (0, 0)], mode)
    sizes = [
        (length - span) // stride + 1
        for length, span, stride in zip(
            x.shape[1:-1], _spans(kernel, settings), settings["stride"], strict=True
        )
    ]
    y = np.zeros((len(x), *sizes, kernel.shape[-1]), np.result_type(x, kernel))
    for tap, cells in _taps(kernel, settings, sizes):
        by_group = np.stack(np.split(kernel[tap], settings["groups"], axis=1))
        y += _grouped_product(x[cells], by_group)
    return y


def _conv_transpose(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    """Its "padding" is what is cut from each side of the full output. A negative amount adds 0s."""
    kernel = weights["kernel"]  # (*window, inputs, outputs / groups)
    sizes = list(x.shape[1:-1])
    full = [
        (length - 1) * stride + span
        for length, span, stride in zip(
            sizes, _spans(kernel, settings), settings["stride"], strict=True
        )
    ]
    y = np.zeros((len(x), *full, kernel.shape[-1] * settings["groups"]), np.result_type(x, kernel))
    for tap, cells in _taps(kernel, settings, sizes):
        y[cells] += _grouped_product(x, np.stack(np.split(kernel[tap], settings["groups"])))
    cuts = list(zip(settings["padding"], full, strict=True))
    y = np.pad(y, [(0, 0), *((0, max(-after, 0)) for (_, after), _ in cuts), (0, 0)])
    return y[:, *(slice(before, length - after) for (before, after), length in cuts)]


def _spans(kernel: Tensor, settings: Settings) -> list[int]:
    window = zip(kernel.shape[:-2], settings["dilation"], strict=True)
    return [(size - 1) * dilation + 1 for size, dilation in window]


def _taps(kernel: Tensor, settings: Settings, sizes: list[int]) -> Iterator[tuple[Any, Any]]:
    """Yield each position in the kernel's window, and the cells of the image that it touches."""
    for tap in np.ndindex(kernel.shape[:-2]):
        axes = zip(tap, settings["dilation"], settings["stride"], sizes, strict=True)
        cells = [slice(t * d, t * d + (size - 1) * s + 1, s) for t, d, s, size in axes]
        yield tap, (slice(None), *cells)


def _grouped_product(x: Tensor, kernels: Tensor) -> Tensor:
    groups, inputs, _ = kernels.shape
    rows = x.reshape(-1, groups, x.shape[-1] // groups).transpose(1, 0, 2)
    products = rows * kernels if inputs == rows.shape[2] == 1 else rows @ kernels
    return products.transpose(1, 0, 2).reshape(*x.shape[:-1], -1)


def _standardize(x: Tensor, axes: tuple[int, ...], settings: Settings) -> Tensor:
    variance = x.var(axes, np.float64, ddof=int(settings.get("unbiased", 0)), keepdims=True)
    mean = x.mean(axes, np.float64, keepdims=True)
    return (x - mean.astype(x.dtype)) / _deviation(variance, settings).astype(x.dtype)


def _deviation(variance: Tensor, settings: Settings) -> Tensor:
    eps = settings["eps"]
    return np.sqrt(variance) + eps if settings.get("eps_outside") else np.sqrt(variance + eps)


def _batch_norm(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    if settings["batch_statistics"]:
        return _standardize(x, tuple(range(x.ndim - 1)), settings) * weights.get("scale", 1)
    factor = weights.get("scale", 1) / _deviation(weights["variance"], settings)
    return (x - weights["mean"]) * factor


def _layer_norm(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    return _standardize(x, settings.get("axes", (-1,)), settings) * weights.get("scale", 1)


def _group_norm(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    groups = x.reshape(len(x), -1, settings["groups"], x.shape[-1] // settings["groups"])
    return _standardize(groups, (1, 3), settings).reshape(x.shape) * weights.get("scale", 1)


def _rms_norm(settings: Settings, weights: Roles, x: Tensor) -> Tensor:
    return x / _deviation((x**2).mean(-1, keepdims=True), settings) * weights.get("scale", 1)


def _recurrent(
    cell: Callable[..., list[Tensor]],
    settings: Settings,
    weights: Roles,
    x: Tensor,
    *initial: Tensor,
) -> list[Tensor]:
    """`x` is (batch, time, features). A masked step keeps the states, and repeats or zeroes."""
    units, mask = len(weights["recurrent_kernel"]), settings["mask"]
    if settings["reverse"] and (lengths := settings["lengths"]) is not None:
        mask = None if mask is None else flipped(mask, lengths)
        forward = {**settings, "reverse": False, "mask": mask}
        sequence, *states = _recurrent(cell, forward, weights, flipped(x, lengths), *initial)
        return [flipped(sequence, lengths), *states]
    weights = _with_whole_biases(weights) if cell is _gru_cell else weights
    projected = x @ weights["kernel"] + weights.get("bias", 0)
    zeros = np.zeros((len(x), units), projected.dtype)
    states = list(initial) or [zeros] * (2 if cell is _lstm_cell else 1)
    step, output = partial(cell, settings, weights), zeros
    sequence = np.zeros((*x.shape[:2], units), zeros.dtype)
    for t in range(x.shape[1])[:: -1 if settings["reverse"] else 1]:
        is_real = True if mask is None else mask[:, t, None]
        following = step(projected[:, t], *states)
        states = [np.where(is_real, *pair) for pair in zip(following, states, strict=True)]
        output = np.where(is_real, states[0], zeros if settings["zeroes_masked"] else output)
        sequence[:, t] = output
    return [sequence, *states]


def _with_whole_biases(weights: Roles) -> Roles:
    """Join a GRU's biases, where the candidate's have been kept apart from the gates'."""
    units, joined = len(weights["recurrent_kernel"]), dict(weights)
    for role, candidate in CANDIDATE_BIASES.items():
        if candidate in weights or (role in weights and weights[role].size == 2 * units):
            joined[role] = np.zeros(3 * units, weights["kernel"].dtype)
            joined[role][: 2 * units] = weights.get(role, 0)
            joined[role][2 * units :] = weights.get(candidate, 0)
    return joined


def _from_state(weights: Roles, h: Tensor) -> Tensor:
    return h @ weights["recurrent_kernel"] + weights.get("recurrent_bias", 0)


def _rnn_cell(settings: Settings, weights: Roles, z: Tensor, h: Tensor) -> list[Tensor]:
    return [ACTIVATIONS[settings["activation"]](z + _from_state(weights, h))]


def _lstm_cell(settings: Settings, weights: Roles, z: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    gate, activation = _gate(settings), ACTIVATIONS[settings["activation"]]
    admit, forget, candidate, emit = np.split(z + _from_state(weights, h), 4, axis=1)
    c = gate(forget) * c + gate(admit) * activation(candidate)
    return [gate(emit) * activation(c), c]


def _gru_cell(settings: Settings, weights: Roles, z: Tensor, h: Tensor) -> list[Tensor]:
    """The gates are in Keras' order: update, reset, candidate."""
    x_update, x_reset, x_candidate = np.split(z, 3, axis=1)
    h_update, h_reset, h_candidate = np.split(_from_state(weights, h), 3, axis=1)
    update, reset = _gate(settings)(x_update + h_update), _gate(settings)(x_reset + h_reset)
    if settings["reset_after"]:
        h_candidate = reset * h_candidate
    else:
        h_candidate = np.split(_from_state(weights, reset * h), 3, axis=1)[2]
    candidate = ACTIVATIONS[settings["activation"]](x_candidate + h_candidate)
    return [update * h + (1 - update) * candidate]


def _gate(settings: Settings) -> Callable[[Tensor], Tensor]:
    return ACTIVATIONS[settings["gate_activation"]]


FORMULAS = {
    "dense": _dense,
    "embedding": _embedding,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "rms_norm": _rms_norm,
}
CELLS: dict[str, Callable[..., list[Tensor]]] = {
    "rnn": _rnn_cell,
    "lstm": _lstm_cell,
    "gru": _gru_cell,
}
