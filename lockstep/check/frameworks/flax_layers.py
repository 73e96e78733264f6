"""Reading Flax's own layers into the layouts that every framework shares.

Linen and NNX name their settings alike. Each reader runs the layer and marks its output. If the
layer has a setting that can't be described, it is left unmarked, and counts as plain operations.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lockstep.check.frameworks.flax_noise import Call
from lockstep.check.frameworks.jax_marks import marked
from lockstep.check.frameworks.jax_program import Slot
from lockstep.check.graph.layers import same_padding
from lockstep.check.graph.recorder import Recorder
from lockstep.check.graph.views import View

VariablesOf = Callable[[Any], Mapping[str, Any]]
Reader = Callable[[Call, VariablesOf], Any]
Views = dict[str, Any]
NORM_ROLES = {"scale": "scale", "bias": "bias", "mean": "mean", "variance": "var"}
PADDING_MODES = {"CIRCULAR": "circular", "REFLECT": "reflect"}


def _dense(call: Call, variables_of: VariablesOf) -> Any:
    own = variables_of(call.module)
    return _plain(call, "dense", {"kernel": own.get("kernel"), "bias": own.get("bias")}, {})


def _embedding(call: Call, variables_of: VariablesOf) -> Any:
    table = {"table": variables_of(call.module).get("embedding")}
    return _plain(call, "embedding", table, {"max_norm": None})


def _plain(call: Call, kind: str, weights: dict[str, Any], settings: dict[str, Any]) -> Any:
    def record(recorder: Recorder, inputs: list[Slot], views: Views, outputs: list[Slot]) -> None:
        [value] = recorder.layer(kind, [recorder.value_of(inputs[0])], views, settings)
        recorder.bind(outputs[0], value)

    return marked(record, [call.run()], [call.input], weights)[0]


def _conv(call: Call, variables_of: VariablesOf) -> Any:
    layer, own, y = call.module, variables_of(call.module), call.run()
    is_local = not getattr(layer, "shared_weights", True)
    if is_local or layer.mask is not None or np.any(np.array(layer.input_dilation or 1) != 1):
        return y
    settings, spans = _window(layer, own["kernel"].shape[:-2])
    sizes = call.input.shape[-1 - len(spans) : -1]
    name = layer.padding.upper() if isinstance(layer.padding, str) else ""
    if name == "SAME":
        padding = list(map(same_padding, sizes, spans, settings["stride"]))
    elif name in PADDING_MODES:
        padding = [((span - 1) // 2, span // 2) for span in spans]
    elif name in ("VALID", "CAUSAL"):
        padding = [((span - 1) * (name == "CAUSAL"), 0) for span in spans]
    elif name:
        return y
    else:
        padding = _pairs(layer.padding, len(spans))
    settings |= {"padding": tuple(padding), "padding_mode": PADDING_MODES.get(name, "zeros")}
    settings |= {"groups": layer.feature_group_count, "padding_name": name}
    return _convolution(call, y, "conv", own, settings, lambda kernel: kernel)


def _transposed(call: Call, variables_of: VariablesOf) -> Any:
    """Flax pads the spread-out input, where the other frameworks cut the full output."""
    layer, own, y = call.module, variables_of(call.module), call.run()
    settings, spans = _window(layer, own["kernel"].shape[:-2])
    rank, strides = len(spans), settings["stride"]
    if layer.padding == "SAME":
        added = [min(span - 1, (span + n - 1) // 2) for span, n in zip(spans, strides, strict=True)]
    elif isinstance(layer.padding, str):
        added = [span - 1 for span in spans]
    else:
        added = [before for before, _ in _pairs(layer.padding, rank)]
    cuts, sizes = [], (x.shape[-1 - rank : -1] for x in (call.input, y))
    for span, stride, before, size, output in zip(spans, strides, added, *sizes, strict=True):
        cuts.append((span - 1 - before, (size - 1) * stride + 1 + before - output))
    if layer.mask is not None or layer.padding == "CIRCULAR" or min(cuts)[0] < 0:
        return y

    def arranged(kernel: View) -> View:
        if layer.transpose_kernel:
            return kernel.transpose(*range(rank), rank + 1, rank)
        for axis in range(rank):
            kernel = kernel.take(np.arange(kernel.shape[axis])[::-1], axis)
        return kernel

    settings |= {"groups": 1, "padding": tuple(cuts)}
    return _convolution(call, y, "conv_transpose", own, settings, arranged)


def _window(layer: Any, window: tuple[int, ...]) -> tuple[dict[str, Any], list[int]]:
    """Return the stride and the dilation, and how many cells the kernel spans along each axis."""
    stride, dilation = (
        tuple(np.broadcast_to(each or 1, len(window)).tolist())
        for each in (layer.strides, layer.kernel_dilation)
    )
    spans = [(size - 1) * n + 1 for size, n in zip(window, dilation, strict=True)]
    return {"stride": stride, "dilation": dilation}, spans


def _pairs(padding: Any, rank: int) -> list[tuple[int, int]]:
    by_axis = [padding] * rank if isinstance(padding, int) else padding
    return [(each, each) if isinstance(each, int) else (each[0], each[1]) for each in by_axis]


def _convolution(
    call: Call,
    y: Any,
    kind: str,
    own: Mapping[str, Any],
    settings: dict[str, Any],
    arranged: Callable[[View], View],
) -> Any:
    """Flax takes any number of batch axes, and the description takes one."""
    start = -1 - len(settings["stride"])

    def record(recorder: Recorder, inputs: list[Slot], views: Views, outputs: list[Slot]) -> None:
        value, batch = recorder.value_of(inputs[0]), inputs[0].array.shape[:start]
        if len(batch) != 1:
            value = recorder.apply("reshape", lambda x: x.reshape(-1, *x.shape[start:]), value)
        [value] = recorder.layer(
            kind, [value], views | {"kernel": arranged(views["kernel"])}, settings
        )
        if len(batch) != 1:
            value = recorder.apply("reshape", lambda y: y.reshape(*batch, *y.shape[1:]), value)
        recorder.bind(outputs[0], value)

    weights = {"kernel": own["kernel"], "bias": own.get("bias")}
    return marked(record, [y], [call.input], weights)[0]


def _norm(call: Call, variables_of: VariablesOf) -> Any:
    own = variables_of(call.module)  # A call in training mode changes the running statistics.
    y, described = call.run(), _describe_norm(call)
    if described is None or call.arguments.get("mask") is not None:
        return y
    kind, axes, settings = described
    settings["eps"] = call.module.epsilon

    def record(recorder: Recorder, inputs: list[Slot], views: Views, outputs: list[Slot]) -> None:
        flat: Views = {role: view.reshape(-1) for role, view in views.items()}
        recorder.layer_along(axes, kind, inputs[0], outputs[0], flat, settings)

    weights = {role: own.get(name) for role, name in NORM_ROLES.items()}
    is_by_row = not settings.get("batch_statistics") and not settings.keys() & {"groups", "axes"}
    return marked(record, [y], [call.input], weights, takes_more_axes=is_by_row)[0]


def _describe_norm(call: Call) -> tuple[str, list[int], dict[str, Any]] | None:
    """Return a norm's kind, the axes of its features, and its settings."""
    layer, shape = call.module, call.input.shape

    def from_end(axes: Any) -> list[int]:
        return sorted(int(axis) % len(shape) - len(shape) for axis in np.atleast_1d(axes))

    if call.layer == "BatchNorm":
        is_training = not call.option("use_running_average")
        return "batch_norm", from_end(layer.axis), {"batch_statistics": is_training}
    if call.layer == "GroupNorm":
        groups = layer.num_groups or shape[-1] // layer.group_size
        return ("group_norm", [-1], {"groups": groups}) if layer.reduction_axes is None else None
    features = from_end(layer.feature_axes)
    if call.layer == "InstanceNorm":
        return (
            ("group_norm", features, {"groups": shape[features[0]]}) if not features[1:] else None
        )
    if (reduced := from_end(layer.reduction_axes)) == features:
        return "layer_norm" if call.layer == "LayerNorm" else "rms_norm", features, {}
    if call.layer == "LayerNorm" and features == [-1]:
        return "layer_norm", features, {"axes": tuple(axis + len(shape) for axis in reduced)}
    return None


READERS: dict[str, Reader] = {
    "Dense": _dense,
    "Linear": _dense,
    "Embed": _embedding,
    "Conv": _conv,
    "ConvTranspose": _transposed,
    **dict.fromkeys(("BatchNorm", "LayerNorm", "RMSNorm", "GroupNorm", "InstanceNorm"), _norm),
}
