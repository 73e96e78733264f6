"""A `build` that gives a compiled Keras model."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import keras
import numpy as np
from keras import layers, optimizers, regularizers

from lockstep.check.evidence import OUTPUT
from lockstep.check.network import Tensors
from lockstep.check.probes import Probe
from lockstep.check.recipe import Change, Recipe, standard
from lockstep.check.subjects.chain import Chain
from lockstep.check.subjects.subject import Function, Subject
from lockstep.core import keras_defaults
from lockstep.errors import BadInput
from scratch_impl.activations import ACTIVATIONS

LOSSES = {
    "categorical_crossentropy": "crossentropy",
    "sparse_categorical_crossentropy": "crossentropy",
    "binary_crossentropy": "binary_crossentropy",
    "mean_squared_error": "mse",
    "mean_absolute_error": "mae",
    "huber": "huber",
}
STEPS_SEEN = 4  # of a schedule


class Built:
    def __init__(self, model: keras.Model) -> None:
        if not getattr(model, "compiled", False):
            raise BadInput("build() returned a Keras model that is not compiled.")
        if not model.built:
            raise BadInput("The Keras model has no weights yet. Begin it with keras.Input(shape).")
        self.model, self.chain = model, Chain()
        model.jit_compile, model.run_eagerly = False, True  # a few steps aren't worth compiling
        dropouts = [each for each in _leaves(model) if isinstance(each, layers.Dropout)]
        rates = {each: each.rate for each in dropouts}
        for each in dropouts:
            each.rate = 0.0
        for layer in _leaves(model):
            if isinstance(layer, layers.Dropout):
                self.chain.dropout(_label(layer), rates[layer], self._dropout_mode(layer))
            else:
                _read(layer, self.chain)
        loss = model.loss[0] if isinstance(model.loss, list | tuple) else model.loss
        self.loss = keras.losses.get(loss)
        self.loss_name = getattr(getattr(self.loss, "fn", self.loss), "__name__", _label(self.loss))

    def load(self, tensors: Tensors) -> None:
        for key, variable in self.chain.variables.items():
            variable.assign(tensors[key].astype(variable.dtype))

    def _dropout_mode(self, layer: layers.Dropout) -> str | None:
        """Whether it is called with training=True when the model is not."""
        if not self.chain.layers or self.chain.not_checked:
            return None
        modes, call = [], layer.call

        def noting(x: Any, training: bool = False) -> Any:
            modes.append(training)
            return x

        layer.call = noting
        try:
            self.model(np.ones((4, self.chain.layers[0].inputs)), training=False)
        finally:
            layer.call = call
        return "training" if any(modes) else None


def keras_subject(file: ModuleType, model: keras.Model) -> Subject:
    first = Built(model)
    chain, loss = first.chain, LOSSES.get(first.loss_name)
    if not loss:
        chain.not_checked.append(f"the loss {first.loss_name}")
    optimizer = _optimizer(model.optimizer, chain)
    if not (chain.layers and loss and optimizer):
        return Subject("keras", None, None, not_checked=chain.not_checked or ["its layers"])
    settings = first.loss.get_config() if isinstance(first.loss, keras.losses.Loss) else {}
    smoothing, delta = settings.get("label_smoothing", 0.0), settings.get("delta", 1.0)
    recipe = chain.recipe(loss=loss, smoothing=smoothing, delta=delta, **optimizer)

    def train(probe: Probe) -> Tensors:
        fresh = Built(file.build())
        if fresh.model is model:
            raise BadInput("build() should make a new model and optimizer each time it is called.")
        fresh.load(probe.tensors)
        for x, y in probe.batches:
            fresh.model.train_on_batch(x, y.argmax(axis=1) if "sparse" in first.loss_name else y)
        return {key: np.array(each.numpy(), float) for key, each in fresh.chain.variables.items()}

    def predict(probe: Probe) -> Tensors:
        first.load(probe.tensors)
        outputs = model(probe.batches[0][0], training=False)
        return {OUTPUT: keras.ops.convert_to_numpy(outputs).astype(float)}

    functions: dict[str, Function] = {"predict": predict, "train": train}
    subject = Subject("keras", _as_in_torch(recipe), recipe, functions, None, chain.not_checked)
    if recipe.schedule:
        subject.notes.append(f"Of the rate's schedule, only the first {STEPS_SEEN} steps are seen.")
    return subject


def _as_in_torch(recipe: Recipe) -> Recipe:
    """A setting that is at Keras' default is a convention, and no choice of the user's."""
    recipe = standard(recipe)
    for name, default in {"eps": keras_defaults.EPS, "rho": keras_defaults.RMSPROP_RHO}.items():
        if recipe.get(name) == default:
            recipe = recipe.but(Change(name, getattr(Recipe, name)))
    for number, layer in enumerate(recipe.layers):
        for name, defaults in {
            "norm_eps": [keras_defaults.NORM_EPS],
            "norm_momentum": [keras_defaults.NORM_MOMENTUM],
            "leak": [keras_defaults.LEAKY_RELU_SLOPE, keras_defaults.LEAKY_RELU_LAYER_SLOPE],
        }.items():
            if getattr(layer, name) in defaults:
                recipe = recipe.but(Change(name, getattr(type(layer), name), (number,)))
    return recipe


def _leaves(model: keras.Model) -> Iterator[layers.Layer]:
    for layer in model.layers:
        yield from _leaves(layer) if isinstance(layer, keras.Model) else [layer]


def _label(layer: Any) -> str:
    return f"{type(layer).__name__} {getattr(layer, 'name', '')}".strip()


def _read(layer: layers.Layer, chain: Chain) -> None:
    label = _label(layer)
    if isinstance(layer, layers.Dense):
        chain.dense(layer.kernel.shape, layer.kernel, layer.bias)
        _read_penalties(layer, chain)
    if isinstance(layer, layers.Dense | layers.Activation):
        name = getattr(layer.activation, "__name__", "")
        if name in (*ACTIVATIONS, "softmax", "log_softmax"):
            leak = keras_defaults.LEAKY_RELU_SLOPE if name == "leaky_relu" else 0.01
            chain.activation(label, name, leak=leak)
        else:
            chain.not_checked.append(f"the activation {name} of {label}")
    elif isinstance(layer, layers.LeakyReLU) or _is_plain_relu(layer):
        leak = float(layer.negative_slope)
        chain.activation(label, "leaky_relu" if leak else "relu", leak=leak or 0.01)
    elif isinstance(layer, layers.ELU):
        chain.activation(label, "elu", alpha=float(layer.alpha))
    elif isinstance(layer, layers.Softmax):
        chain.activation(label, "softmax")
    elif isinstance(layer, layers.BatchNormalization):
        variables = {"norm_weight": layer.gamma, "norm_bias": layer.beta}
        variables |= {"running_mean": layer.moving_mean, "running_var": layer.moving_variance}
        settings = {"norm_eps": layer.epsilon, "norm_momentum": round(1 - layer.momentum, 12)}
        chain.norm(label, variables, norm="batch", running_variance="biased", **settings)
    elif isinstance(layer, layers.LayerNormalization):
        variables = {"norm_weight": layer.gamma, "norm_bias": layer.beta}
        chain.norm(label, variables, norm="layer", norm_eps=layer.epsilon)
    elif not isinstance(layer, layers.InputLayer | layers.Identity | layers.Flatten):
        chain.not_checked.append(label)


def _is_plain_relu(layer: layers.Layer) -> bool:
    return isinstance(layer, layers.ReLU) and layer.max_value is None and not layer.threshold


def _read_penalties(layer: layers.Dense, chain: Chain) -> None:
    kernel, bias = layer.kernel_regularizer, layer.bias_regularizer
    usual = (regularizers.L1, regularizers.L2, regularizers.L1L2, type(None))
    others = [layer.activity_regularizer, layer.kernel_constraint, layer.bias_constraint]
    if (
        any(others)
        or float(getattr(bias, "l1", 0))
        or not all(isinstance(e, usual) for e in (kernel, bias))
    ):
        chain.not_checked.append(f"a regularizer or a constraint of {_label(layer)}")
    l2, l2_bias = (2 * float(getattr(each, "l2", 0)) for each in (kernel, bias))
    chain.set(l1=float(getattr(kernel, "l1", 0)), l2=l2, l2_bias=l2_bias)


def _optimizer(optimizer: optimizers.Optimizer, chain: Chain) -> dict[str, Any]:
    config, kind = optimizer.get_config(), type(optimizer).__name__
    unusual = ["amsgrad", "centered", "use_ema", "gradient_accumulation_steps"]
    if isinstance(optimizer, optimizers.SGD):
        name = "sgd" if not optimizer.momentum else "nesterov" if optimizer.nesterov else "momentum"
        settings = {"optimizer": name, "momentum": float(optimizer.momentum) or 0.9}
    elif isinstance(optimizer, optimizers.Adam):
        settings = {"optimizer": "adam", "root": "before", "eps": float(optimizer.epsilon)}
        settings |= {"beta1": float(optimizer.beta_1), "beta2": float(optimizer.beta_2)}
    elif isinstance(optimizer, optimizers.RMSprop):
        settings = {"optimizer": "rmsprop", "root": "inside", "eps": float(optimizer.epsilon)}
        settings |= {"rho": float(optimizer.rho)}
        unusual.append("momentum")
    else:
        chain.not_checked.append(f"the optimizer {kind}")
        return {}
    chain.not_checked += [f"{kind}'s {key}" for key in unusual if config.get(key)]
    for key, clipping in {
        "clipnorm": "each",
        "global_clipnorm": "together",
        "clipvalue": "values",
    }.items():
        if config.get(key):
            settings |= {"clipping": clipping, "limit": float(config[key])}
    decay = float(optimizer.weight_decay or 0)
    for number in range(len(chain.layers)):
        chain.set(number, decay=decay, decay_bias=decay)

    if not isinstance(rate := config["learning_rate"], dict):
        return settings | {"lr": float(f"{rate:.7g}")}  # it was stored as a float32
    schedule = optimizers.schedules.deserialize(rate)
    rates = [float(schedule(step)) for step in range(STEPS_SEEN)]
    settings |= {"lr": float(f"{max(rates):.7g}"), "schedule": tuple(r / max(rates) for r in rates)}
    return settings | (
        {"velocity": "rate inside"} if settings["optimizer"] in ("momentum", "nesterov") else {}
    )
