"""A `build` that gives (module, optimizer, loss_fn). The layers are read from the calls that the
module makes, so `F.relu` in a `forward` counts as `nn.ReLU` does."""

from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from lockstep.check.evidence import OUTPUT
from lockstep.check.network import Tensors
from lockstep.check.probes import Probe
from lockstep.check.recipe import Change
from lockstep.check.subjects.chain import Chain
from lockstep.check.subjects.subject import Subject
from lockstep.errors import BadInput
from lockstep_spec import Array

RESHAPES = {"squeeze", "unsqueeze", "flatten", "view", "reshape", "contiguous", "clone", "detach"}
RESHAPES |= {"to", "type", "float", "double", "as_tensor", "cpu"}
PARAMETERS = {  # of each function that is known, after its input
    "linear": ("weight", "bias"),
    "batch_norm": ("running_mean", "running_var", "weight", "bias", "training", "momentum", "eps"),
    "layer_norm": ("shape", "weight", "bias", "eps"),
    "dropout": ("p", "training"),
    "leaky_relu": ("negative_slope",),
    "elu": ("alpha",),
    "softplus": ("beta",),
    **dict.fromkeys(("relu", "sigmoid", "tanh", "silu", "gelu", "softmax", "log_softmax"), ()),
}
LOSSES = {  # by class, and by function
    (nn.CrossEntropyLoss, "cross_entropy"): "crossentropy",
    (nn.NLLLoss, "nll_loss"): "crossentropy",
    (nn.BCEWithLogitsLoss, "binary_cross_entropy_with_logits"): "binary_crossentropy",
    (nn.BCELoss, "binary_cross_entropy"): "binary_crossentropy",
    (nn.MSELoss, "mse_loss"): "mse",
    (nn.L1Loss, "l1_loss"): "mae",
    (nn.HuberLoss, "huber_loss"): "huber",
    (nn.SmoothL1Loss, "smooth_l1_loss"): "huber",
}


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]
    before: "Call | None"
    label: str


class Trace(TorchFunctionMode):
    """Notes which call made each tensor that comes from the input. Dropout drops nothing here."""

    def __init__(self, x: torch.Tensor) -> None:
        super().__init__()
        self.made: dict[int, tuple[torch.Tensor, Call | None]] = {id(x): (x, None)}
        self.dropping: list[bool] = []
        self.inside = ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__.strip("_"), kwargs or {}
        arguments = dict(zip(PARAMETERS.get(name, ()), args[1:], strict=False)) | kwargs
        result = args[0].clone() if name == "dropout" else func(*args, **kwargs)
        if name == "dropout":
            self.dropping.append(arguments.get("training", True))
        given = [each for arg in args for each in (arg if isinstance(arg, list | tuple) else [arg])]
        source = next((self.made[id(each)] for each in given if id(each) in self.made), None)
        if source and isinstance(result, torch.Tensor):
            label = self.inside or f"the function {name}"
            self.made[id(result)] = (result, Call(name, arguments, source[1], label))
        return result

    def calls_to(self, output: torch.Tensor) -> list[Call]:
        calls, call = list[Call](), self.made.get(id(output), (None, None))[1]
        while call:
            calls, call = [call, *calls], call.before
        return [each for each in calls if each.name not in RESHAPES]


class Built:
    def __init__(self, file: ModuleType, built: Any) -> None:
        self.file, (self.module, self.optimizer, self.loss_fn) = file, built
        self.chain = Chain()
        linears = [each for each in self.module.modules() if isinstance(each, nn.Linear)]
        for name, module in self.module.named_modules():
            is_known = isinstance(module, nn.Linear | nn.BatchNorm1d | nn.LayerNorm)
            if not is_known and [*module.parameters(recurse=False)]:
                self.chain.not_checked.append(f"{type(module).__name__} {name}".strip())
        if linears and not self.chain.not_checked:
            self.dtype = linears[0].weight.dtype
            widths = [each.in_features for each in linears]  # in the order declared, not that run
            self._read_layers(next(filter(self._takes, widths), widths[0]))

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        with torch.no_grad():
            if hasattr(self.file, "predict"):
                return torch.as_tensor(self.file.predict(self.module.train(), x))
            return self.module.eval()(x)

    def step(self, x: torch.Tensor, y: torch.Tensor) -> None:
        name = getattr(self.loss_fn, "__name__", "")
        needs_numbers = isinstance(self.loss_fn, nn.NLLLoss) or name == "nll_loss"
        if hasattr(self.file, "step"):
            y = y.argmax(dim=1) if needs_numbers else y
            self.file.step(self.module, self.optimizer, self.loss_fn, x, y)
            return
        outputs = self.module(x)
        is_usual = needs_numbers or isinstance(self.loss_fn, nn.CrossEntropyLoss)
        self.optimizer.zero_grad()
        self.loss_fn(outputs, y.argmax(dim=1) if is_usual else y.view_as(outputs)).backward()
        self.optimizer.step()

    def load(self, tensors: Tensors) -> None:
        for key, variable in self.chain.variables.items():
            variable.data.copy_(self.tensor(tensors[key].T))
        self.module.zero_grad()
        self.optimizer.state.clear()

    def tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, dtype=self.dtype)

    def _takes(self, inputs: int) -> bool:
        with suppress(RuntimeError):
            return self.predict(torch.ones(4, inputs, dtype=self.dtype)) is not None
        return False

    def _read_layers(self, inputs: int) -> None:
        x = torch.ones(4, inputs, dtype=self.dtype)
        trace, hooks = Trace(x), []
        for name, module in self.module.named_modules():
            if not [*module.children()]:
                label = f"{type(module).__name__} {name}"
                hooks.append(module.register_forward_pre_hook(_setting(trace, label)))
                hooks.append(module.register_forward_hook(_setting(trace, "")))
        with trace:
            output = self.predict(x)
        for hook in hooks:
            hook.remove()
        for call in trace.calls_to(output):
            _read(call, self.chain)


def torch_subject(file: ModuleType, built: Any) -> Subject:
    if not (isinstance(built[0], nn.Module) and isinstance(built[1], torch.optim.Optimizer)):
        raise BadInput("build() should return (module, optimizer, loss_fn), in that order.")
    first = Built(file, built)
    chain = first.chain
    loss, optimizer = _loss(first.loss_fn, chain), _optimizer(first.optimizer, chain)
    if not (chain.layers and loss and optimizer):
        return Subject("torch", None, None, not_checked=chain.not_checked or ["its layers"])
    recipe = chain.recipe(**loss, **optimizer)
    dropping = tuple(at for at, layer in enumerate(recipe.layers) if layer.dropout_mode)
    declared = recipe.but(Change("dropout_mode", None, dropping)) if dropping else recipe
    subject = Subject("torch", declared, recipe, not_checked=[*dict.fromkeys(chain.not_checked)])

    def train(probe: Probe) -> Tensors:
        fresh = Built(file, file.build())
        fresh.load(probe.tensors)
        fresh.module.train()
        for x, y in probe.batches:
            with Trace(torch.empty(0)) as trace:
                fresh.step(fresh.tensor(x), fresh.tensor(y))
        if trace.dropping and not any(trace.dropping):
            idle = tuple(at for at, layer in enumerate(recipe.layers) if layer.dropout)
            subject.read = (
                recipe.but(Change("dropout_mode", "predicting", idle)) if idle else recipe
            )
        return {key: _array(each).T for key, each in fresh.chain.variables.items()}

    def predict(probe: Probe) -> Tensors:
        first.load(probe.tensors)
        x, y = probe.batches[0]
        with Trace(torch.empty(0)):
            return {OUTPUT: _array(first.predict(first.tensor(x))).reshape(y.shape)}

    subject.functions = {"predict": predict, "train": train}
    return subject


def _read(call: Call, chain: Chain) -> None:
    name, given, label = call.name, call.arguments, call.label
    if name == "linear":
        chain.dense(given["weight"].shape[::-1], given["weight"], given.get("bias"))
    elif name in ("batch_norm", "layer_norm"):
        variables = {"norm_weight": given.get("weight"), "norm_bias": given.get("bias")}
        variables |= {key: given.get(key) for key in ("running_mean", "running_var")}
        settings = {"norm_eps": given.get("eps", 1e-5), "norm_momentum": given.get("momentum", 0.1)}
        chain.norm(label, variables, norm=name.removesuffix("_norm"), **settings)
    elif name == "dropout":
        chain.dropout(
            label, given.get("p", 0.5), "training" if given.get("training", True) else None
        )
    elif name not in PARAMETERS or given.get("beta", 1) != 1:
        chain.not_checked.append(label)
    else:
        name = "gelu_tanh" if given.get("approximate") == "tanh" else name
        chain.activation(
            label, name, leak=given.get("negative_slope", 0.01), alpha=given.get("alpha", 1.0)
        )


def _loss(loss_fn: Any, chain: Chain) -> dict[str, Any]:
    label = getattr(loss_fn, "__name__", type(loss_fn).__name__)
    known = (key for key in LOSSES if isinstance(loss_fn, key[0]) or label == key[1])
    if not (name := next(map(LOSSES.get, known), None)):
        chain.not_checked.append(f"the loss {label}")
        return {}
    weights = getattr(loss_fn, "weight", None) if name == "crossentropy" else None
    positive = getattr(loss_fn, "pos_weight", None)
    if positive is not None and positive.numel() == 1:
        weights = torch.tensor([1, positive.item()])
    return {
        "loss": name,
        "delta": getattr(loss_fn, "delta", getattr(loss_fn, "beta", 1.0)),
        "smoothing": getattr(loss_fn, "label_smoothing", 0.0),
        "class_weights": () if weights is None else tuple(weights.tolist()),
    }


def _optimizer(optimizer: torch.optim.Optimizer, chain: Chain) -> dict[str, Any]:
    group, kind = optimizer.param_groups[0], type(optimizer).__name__
    unusual = ["amsgrad", "maximize", "dampening", "centered"]
    if isinstance(optimizer, torch.optim.SGD):
        name = "nesterov" if group["nesterov"] else "momentum" if group["momentum"] else "sgd"
        settings = {"optimizer": name, "momentum": group["momentum"] or 0.9}
    elif isinstance(optimizer, torch.optim.Adam | torch.optim.AdamW):
        beta1, beta2 = group["betas"]
        settings = {"optimizer": "adam", "beta1": beta1, "beta2": beta2, "eps": group["eps"]}
    elif isinstance(optimizer, torch.optim.RMSprop):
        settings = {"optimizer": "rmsprop", "rho": group["alpha"], "eps": group["eps"]}
        unusual.append("momentum")
    else:
        chain.not_checked.append(f"the optimizer {kind}")
        return {}
    chain.not_checked += [f"{kind}'s {key}" for key in unusual if group.get(key)]
    if len({each["lr"] for each in optimizer.param_groups}) > 1:
        chain.not_checked.append(f"{kind}'s several rates")
    field = "decay" if group.get("decoupled_weight_decay") else "l2"
    decays = {
        id(p): each["weight_decay"] for each in optimizer.param_groups for p in each["params"]
    }
    for (number, name), variable in chain.variables.items():
        if not name.startswith("running"):
            suffix = "" if name == "weight" else "_bias"
            chain.set(number, **{field + suffix: float(decays.get(id(variable), 0))})
    return settings | {
        "lr": float(group["lr"]),
        "penalises_last": field == "l2" and any(decays.values()),
    }


def _setting(trace: Trace, label: str) -> Callable[..., None]:
    return lambda *_: setattr(trace, "inside", label)


def _array(tensor: torch.Tensor) -> Array:
    return tensor.detach().double().numpy().copy()
