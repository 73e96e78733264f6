"""Reading PyTorch's functions for layers into the layouts that every framework shares."""

from typing import Any

import torch

from lockstep.check.graph.recorder import Recorder
from lockstep.check.graph.views import View

STATISTICS = "input running_mean running_var weight bias"
ARGUMENTS = {
    "linear": "input weight bias",
    "embedding": "input weight padding_idx max_norm",
    "batch_norm": f"{STATISTICS} training momentum eps",
    "instance_norm": f"{STATISTICS} use_input_stats momentum eps",
    "layer_norm": "input normalized_shape weight bias eps",
    "rms_norm": "input normalized_shape weight eps",
    "group_norm": "input num_groups weight bias eps",
    **{f"conv{n}d": "input weight bias stride padding dilation groups" for n in (1, 2, 3)},
    **{
        f"conv_transpose{n}d": "input weight bias stride padding output_padding groups dilation"
        for n in (1, 2, 3)
    },
}
ROLES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "variance"}


def record(recorder: Recorder, name: str, args: Any, kwargs: dict[str, Any], y: Any) -> bool:
    """Record a call as a layer. Return False if it is none, or its weights are computed."""
    if name not in ARGUMENTS:
        return False
    given = dict(zip(ARGUMENTS[name].split(), args, strict=False)) | kwargs
    views: dict[str, View] = {}
    for argument in ROLES:
        if given.get(argument) is not None:
            if not (view := view_of(recorder, given[argument])):
                return False
            views[argument] = view
    x, bias = given["input"], views.get("bias")
    if name == "linear" and len(views["weight"].shape) == 2:
        kernel = views["weight"].transpose(1, 0)
        recorder.layer_along([-1], "dense", x, y, {"kernel": kernel, "bias": bias}, {})
    elif name == "embedding":
        settings = {"max_norm": given.get("max_norm")}
        recorder.layer_along([-1], "embedding", x, y, {"table": views["weight"]}, settings)
    elif name.startswith("conv") and x.ndim == len(views["weight"].shape):
        kind, kernel, settings = _convolution(name, given, views["weight"])
        recorder.layer_along([1], kind, x, y, {"kernel": kernel, "bias": bias}, settings)
    elif name.endswith("norm"):
        weights: dict[str, View | None] = {ROLES[key]: views[key].reshape(-1) for key in views}
        kind, axes, settings = _norm(name, given)
        recorder.layer_along(axes, kind, x, y, weights, settings)
    else:
        return False
    return True


def view_of(recorder: Recorder, tensor: torch.Tensor) -> View | None:
    """Return a tensor as a view of a variable, also if it is a block of a variable's rows."""
    if view := recorder.parameters.get(recorder.value_of(tensor)):
        return view
    base = tensor._base
    if base is None or not (view := recorder.parameters.get(recorder.value_of(base))):
        return None
    if not (tensor.is_contiguous() and base.is_contiguous()):
        return None
    start = int(tensor.storage_offset() - base.storage_offset())
    return view.reshape(-1).take(range(start, start + tensor.numel()), 0).reshape(*tensor.shape)


def _convolution(
    name: str, given: dict[str, Any], weight: View
) -> tuple[str, View, dict[str, Any]]:
    rank = len(weight.shape) - 2

    def per_axis(argument: str, default: int) -> tuple[int, ...]:
        value = given.get(argument, default)
        values = (value,) if isinstance(value, int) else tuple(value)
        return values * (rank // len(values))

    settings = {"stride": per_axis("stride", 1), "dilation": per_axis("dilation", 1)}
    settings["groups"], window = given.get("groups", 1), range(2, rank + 2)
    if "transpose" in name:
        cuts = zip(per_axis("padding", 0), per_axis("output_padding", 0), strict=True)
        padding = tuple((cut, cut - added) for cut, added in cuts)
        return "conv_transpose", weight.transpose(*window, 0, 1), settings | {"padding": padding}
    if isinstance(mode := given.get("padding"), str):
        sizes = zip(weight.shape[2:], settings["dilation"], strict=True)
        totals = [(size - 1) * dilation * (mode == "same") for size, dilation in sizes]
        padding = tuple((total // 2, total - total // 2) for total in totals)
    else:
        padding = tuple((cells, cells) for cells in per_axis("padding", 0))
    described = {"padding": padding, "padding_mode": "zeros"}
    return "conv", weight.transpose(*window, 1, 0), settings | described


def _norm(name: str, given: dict[str, Any]) -> tuple[str, list[int], dict[str, Any]]:
    x, eps = given["input"], given.get("eps", 1e-5)
    if name in ("layer_norm", "rms_norm"):
        if name == "rms_norm" and given.get("eps") is None:
            eps = torch.finfo(x.dtype).eps
        return name, list(range(-len(given["normalized_shape"]), 0)), {"eps": eps}
    if name == "batch_norm" or not given.get("use_input_stats", True):
        return "batch_norm", [1], {"eps": eps, "batch_statistics": given.get("training", False)}
    return "group_norm", [1], {"eps": eps, "groups": given.get("num_groups", x.shape[1])}
