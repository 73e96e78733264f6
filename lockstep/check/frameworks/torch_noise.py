"""Taking the randomness out of a PyTorch forward pass."""

from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lockstep.check.frameworks.model import CONSTANT_NOISE, Masks

DROPOUTS = {  # what each function drops
    **dict.fromkeys(("dropout", "dropout_"), "elements"),
    **dict.fromkeys(("dropout1d", "dropout2d", "dropout3d"), "channels"),
    "alpha_dropout": "alpha",
}
RECURRENT_FUNCTIONS = ("lstm", "gru", "rnn_tanh", "rnn_relu")
NORMAL_NOISE = ("randn", "randn_like", "normal_")
OTHER_NOISE = ("rand", "rand_like", "randint", "randperm", "bernoulli", "uniform", "multinomial")


def _attention_function() -> Callable[..., Any]:
    """Return nn.MultiheadAttention's own code, such that a mode sees each call that it makes."""
    original: Any = functional.multi_head_attention_forward
    names = original.__globals__ | {"has_torch_function": lambda tensors: False}
    return FunctionType(original.__code__, names, original.__name__, original.__defaults__)


class Repeatable(TorchFunctionMode):
    """While this is active, normal noise is a constant, and dropout applies only given masks."""

    attention = staticmethod(_attention_function())

    def __init__(self, masks: Masks | None = None) -> None:
        super().__init__()
        self.masks = masks or {}
        self.dropout_calls = 0
        self.randomness = Counter[str]()  # as in a Graph

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "multi_head_attention_forward":
            with self:
                return self.attention(*args, **kwargs)
        if name in DROPOUTS:
            given = dict(zip(("input", "p", "training"), args, strict=False)) | kwargs
            is_active = given.get("training", given.get("train", True))
            return self.dropout(name, given["input"], given.get("p", 0.5), is_active)
        if name in NORMAL_NOISE:
            noise = func(*args, **kwargs).fill_(CONSTANT_NOISE)
            self.randomness["normal"] += noise.numel()
            return noise
        if name.rstrip("_") in OTHER_NOISE:
            self.randomness["other"] += 1
        if name == "scaled_dot_product_attention":
            names = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
            given = dict(zip(names, args, strict=False)) | kwargs
            rate = given.pop("dropout_p", 0.0)
            return self.dot_product_attention(rate, **given)
        if name in RECURRENT_FUNCTIONS:
            at = 6 if torch.is_tensor(args[1]) and not args[1].is_floating_point() else 5
            return self.recurrent(func, (*args[:at], 0.0, *args[at + 1 :]), args[at])
        return self.call(func, args, kwargs)

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func is functional.embedding and kwargs.get("max_norm"):  # It would change its table.
            args = (args[0], args[1].clone(), *args[2:])
        return func(*args, **kwargs)

    def dropout(self, name: str, x: torch.Tensor, rate: float, is_active: bool) -> torch.Tensor:
        mask = self.masks.get(self.dropout_calls)
        self.dropout_calls += 1
        return x.clone() if mask is None else x * torch.tensor(mask.copy(), dtype=x.dtype)

    def dot_product_attention(self, rate: float, **arguments: Any) -> torch.Tensor:
        self.dropout_calls += rate > 0  # as when it is traced
        return functional.scaled_dot_product_attention(**arguments)

    def recurrent(self, func: Any, args: Any, rate: float) -> Any:
        return func(*args)
