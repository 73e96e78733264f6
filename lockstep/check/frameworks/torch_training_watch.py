"""Looking into a PyTorch training step: its losses, its backward pass and its optimizer."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from numbers import Real
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from lockstep.check.frameworks.torch_model import TorchModel
from lockstep.check.frameworks.torch_noise import Repeatable
from lockstep.check.process.places import current_place
from lockstep.check.training.losses import PROBABILITY_FLOOR
from lockstep.check.training.record import NEUTRAL_SETTINGS
from lockstep.check.training.rule import KNOWN_OPTIMIZERS
from lockstep.check.training.trainer import LossCall, replace_tensors

LOSS_NAMES = re.compile("_loss$|cross_entropy|^kl_div$")
DEFAULT_IGNORED = -100
ELEMENTWISE_LOSSES = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
REARRANGING = re.compile("View|Reshape|Squeeze|Unsqueeze|Permute|Transpose|Clone|Select|Slice")
SETTING_NAMES = {"alpha": "rho", "initial_accumulator_value": "initial_accumulator"}
SETTING_NAMES |= {name: name for name in NEUTRAL_SETTINGS}
OnBackward = Callable[[torch.Tensor, Callable[[Any], None]], None]


class WatchedStep(Repeatable):
    """Lists the calls of built-in losses, and leaves each backward pass to `on_backward`."""

    def __init__(self, on_backward: OnBackward, calls: list[LossCall]) -> None:
        super().__init__()
        self.on_backward, self.calls = on_backward, calls

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(func, "__name__", "")
        if func in (torch.Tensor.backward, torch.autograd.backward):
            losses = args[0] if isinstance(args[0], list | tuple) else args[:1]
            total: Any = sum(losses[1:], losses[0])
            return self.on_backward(total, lambda loss: func(loss, *args[1:], **kwargs))
        if LOSS_NAMES.search(name) and len(args) > 1 and all(map(torch.is_tensor, args[:2])):
            output, target = args[:2]
            classes = output.shape[1] if output.ndim > 1 else 0
            broadcasts = name in ELEMENTWISE_LOSSES and output.shape != target.shape
            call = LossCall(name, output.numel(), classes, broadcasts, current_place())
            ignored = kwargs.get("ignore_index", DEFAULT_IGNORED)
            self.calls.append(
                call if ignored == DEFAULT_IGNORED else call._replace(ignored_label=ignored)
            )
            if name == "binary_cross_entropy" and ((output < 0) | (output > 1)).any():
                # PyTorch would raise an error. This lets the cause be named, with all others.
                args = (output.clamp(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR), *args[1:])
        return func(*args, **kwargs)


@contextmanager
def with_outputs(model: TorchModel, x: list[torch.Tensor], given: list[Any]) -> Iterator[None]:
    """Replace the model's outputs, even if a step gets them straight from one of its children."""
    if not given:
        yield
        return
    with Repeatable():
        own = [each.detach() for each in model.forward(x, training=True)]
    depth = 0

    def stand_in(output: torch.Tensor) -> torch.Tensor:
        for values, replacement in zip(own, given, strict=True):
            is_alike = (values.shape, values.dtype) == (output.shape, output.dtype)
            is_alike = is_alike and output.is_floating_point()
            if is_alike and (values - output).abs().max() <= 1e-4 * values.abs().max():
                return replacement.clone()
        return output

    def forward(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        depth += 1
        outputs = original(*args, **kwargs)
        depth -= 1
        return outputs if depth else replace_tensors(outputs, torch.is_tensor, stand_in)

    with ExitStack() as stack:
        for layer in model.module.modules():
            stack.enter_context(patch.dict(vars(layer), forward=partial(forward, layer.forward)))
        yield


def is_sigmoid(output: torch.Tensor) -> bool:
    node: Any = output.grad_fn
    while node and REARRANGING.search(node.name()):
        node = node.next_functions[0][0]
    return bool(node) and node.name().startswith("Sigmoid")


def evaluating_layers(module: nn.Module) -> list[str]:
    """Return the kinds of layer that a module in evaluation mode fails to train as usual."""
    if module.training:
        return []
    layers = [layer for layer in module.modules() if not layer.training]
    names = [
        base.__name__ for layer in layers for base in type(layer).__mro__ if getattr(layer, "p", 1)
    ]
    return [kind for kind in ("Dropout", "BatchNorm") if any(kind in name for name in names)]


def optimizer_name(optimizer: torch.optim.Optimizer) -> str:
    for name in (*KNOWN_OPTIMIZERS, "AdamW"):
        if isinstance(optimizer, getattr(torch.optim, name)):
            return name.removesuffix("W")
    return type(optimizer).__name__


def read_settings(optimizer: Any, names: Mapping[int, str]) -> dict[str, dict[str, float]]:
    """Return the present settings of each parameter that the optimizer owns."""
    found: dict[str, dict[str, float]] = {}
    for group in optimizer.param_groups:
        given = {ours: group[theirs] for theirs, ours in SETTING_NAMES.items() if theirs in group}
        given |= dict(zip(("beta1", "beta2"), group.get("betas", ()), strict=False))
        is_decoupled = group.get("decoupled_weight_decay", isinstance(optimizer, torch.optim.AdamW))
        given["decoupled_decay" if is_decoupled else "coupled_decay"] = group.get("weight_decay")
        if group.get("lr_decay"):  # Adagrad's own schedule
            steps = float(optimizer.state[group["params"][0]].get("step", 0))
            given["lr"] = group["lr"] / (1 + steps * group["lr_decay"])
        settings = {
            name: float(value)
            for name, value in given.items()
            if isinstance(value, Real | torch.Tensor)
        }
        found |= {names[id(each)]: settings for each in group["params"] if id(each) in names}
    return found
