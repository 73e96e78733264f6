"""The changes that the search may try on a config."""

from collections.abc import Iterator

from lockstep.check.handwritten.catalogue import CATALOGUE
from lockstep.check.handwritten.catalogue.guards import GUARD_SIZES
from lockstep.check.handwritten.config import Change, LayerConfig, ReferenceConfig, RowLimit
from lockstep.check.handwritten.formulas import CANONICAL_OUTPUTS
from scratch_impl.activations import ACTIVATIONS

Candidate = tuple[Change, ...]  # changes that are tried together

COMMON_SETTINGS: dict[str, dict[str, tuple[float, ...]]] = {
    "sgd": {},
    "momentum": {"momentum": (0.5, 0.8, 0.95, 0.99)},
    "nesterov": {"momentum": (0.5, 0.8, 0.95, 0.99)},
    "rmsprop": {"rho": (0.9, 0.95, 0.999)},
    "adam": {"beta1": (0.5, 0.99), "beta2": (0.9, 0.99)},
}
COMMON_NEGATIVE_SLOPES = (0.001, 0.02, 0.05, 0.1, 0.2, 0.3)


def candidates(config: ReferenceConfig) -> Iterator[Candidate]:
    """Yield every discrete change. Of two that fit equally well, the earlier one is reported."""
    yield from _catalogue_candidates(config)
    yield from _network_candidates(config)
    yield from _optimizer_candidates(config)
    # A higher limit doesn't show on the short probes. `batch_sizes.py` looks for those.
    yield from ((Change("row_limit", RowLimit("first", rows)),) for rows in range(1, 7))


def initial_guesses(config: ReferenceConfig) -> Iterator[list[Candidate]]:
    """Yield the starting points for each number that can be fitted."""

    def guesses(field: str, *values: float) -> list[Candidate]:
        layers = config.all_layers if hasattr(LayerConfig, field) else ()
        # A step of SGD is linear in these numbers, so one starting point is enough.
        values = values if config.is_adaptive else values[:1]
        return [(Change(field, value, layers),) for value in values]

    yield guesses("loss_scale", 0.5, -1, 0.001, 0.01, 0.1, 2, 10, 100)
    yield guesses("bias_gradient_scale", 0.5, 0.1, 2, 10)
    yield guesses("l1", 1e-3, 1e-5, 1e-7)
    yield guesses("l2", 1e-3, 1e-6, 1e-5, 1e-4, 1e-2, 0.1, 1)
    if l2 := config.layers[0].l2:
        yield guesses("l2_bias", l2)
    if config.is_adaptive:
        yield guesses("lr", config.lr * 1.1)
        yield guesses("decay", 1e-3)
    if not config.clipping:
        kinds = [Change("clipping", name) for name in CATALOGUE["clipping"]]
        yield [(kind, Change("clip_limit", limit)) for kind in kinds for limit in (1.0, 5.0)]


def guard_candidates(config: ReferenceConfig, field: str) -> Iterator[Candidate]:
    """Yield each `output_guard` or `loss_guard` that the network can have, in its usual sizes."""
    for name, variation in CATALOGUE[field].items():
        if variation.applies(config, config.layers[-1]):
            for size in GUARD_SIZES["logits" if name == "logits clipped" else "probabilities"]:
                yield Change(field, name), Change(f"{field}_size", size)


def _layer_groups(layers: list[int], last: int) -> list[tuple[int, ...]]:
    """Return where a mistake can be: in all of the layers, in the hidden ones, or in one."""
    hidden = [index for index in layers if index < last]
    groups = [tuple(layers), tuple(hidden), *((index,) for index in layers)]
    return list(dict.fromkeys(filter(None, groups)))


def _has_penalty(config: ReferenceConfig) -> bool:
    return any(layer.l1 or layer.l2 for layer in config.layers)


def _catalogue_candidates(config: ReferenceConfig) -> Iterator[Candidate]:
    last = len(config.layers) - 1
    skipped = {"output_guard", "loss_guard", "clipping", "row_limit"}  # these need a number too
    if not _has_penalty(config):
        skipped.add("penalty_divisor")
    for field in [field for field in CATALOGUE if field not in skipped]:
        for name, variation in CATALOGUE[field].items():
            layers = [
                i for i, layer in enumerate(config.layers) if variation.applies(config, layer)
            ]
            if field == "backward" and variation.formula:  # the first layer passes nothing back
                layers = [index for index in layers if index]
            if hasattr(LayerConfig, field):
                yield from ((Change(field, name, group),) for group in _layer_groups(layers, last))
            elif last in layers:
                yield (Change(field, name),)
    yield Change("loss_divisor", "sum"), Change("bias_gradient", "mean", config.all_layers)


def _network_candidates(config: ReferenceConfig) -> Iterator[Candidate]:
    layers, last = config.layers, len(config.layers) - 1
    for group in _layer_groups(list(range(last)), last):
        yield from ((Change("activation", name, group),) for name in ACTIVATIONS)
    if leaky := tuple(i for i, layer in enumerate(layers) if layer.activation == "leaky_relu"):
        yield from ((Change("negative_slope", slope, leaky),) for slope in COMMON_NEGATIVE_SLOPES)
    if gelu := tuple(i for i, layer in enumerate(layers) if layer.activation == "gelu"):
        yield (Change("activation", "gelu_tanh", gelu),)
    for loss, output in CANONICAL_OUTPUTS.items():
        yield Change("loss", loss), Change("activation", output, (last,))
    # Where no error can exceed 1, the Huber loss equals half the MSE, which is not a bug.
    for loss in ("mse", "mae", "huber") if layers[-1].activation == "linear" else ("mse", "mae"):
        yield (Change("loss", loss),)
    for output in ("linear", "sigmoid", "tanh", "relu"):
        yield Change("loss", "mse"), Change("activation", output, (last,))
        yield (Change("activation", output, (last,)),)
    for group in _layer_groups(list(config.all_layers), last):
        for factor in (0.0, -1.0):
            weight = Change("weight_gradient_scale", factor, group)
            bias = Change("bias_gradient_scale", factor, group)
            yield (bias,)
            if len(group) <= last:  # in every layer, it would be a factor on the whole loss
                yield from [(weight,), (weight, bias)]


def _optimizer_candidates(config: ReferenceConfig) -> Iterator[Candidate]:
    yield from ((Change("lr", lr),) for lr in (0.0, -config.lr))
    if config.is_adaptive:  # Keras' defaults are tried together, since none helps much alone
        placement = Change("eps_placement", "before" if config.optimizer == "adam" else "inside")
        eps = Change("eps", 1e-7)
        yield from [(eps,), (placement, eps)]
        if config.optimizer == "rmsprop":
            yield placement, eps, Change("rho", 0.9)
            yield placement, Change("loss_divisor", "sum")
    if _has_penalty(config) and (config.clipping or config.batching):
        yield (Change("penalty_after_clipping", not config.penalty_after_clipping),)
    yield from ((Change("optimizer", name),) for name in COMMON_SETTINGS)
    for field, values in COMMON_SETTINGS[config.optimizer].items():
        yield from ((Change(field, value),) for value in values)
    yield from ((Change(field, None),) for field in ("eps_placement", "loss_divisor"))

    def penalty(l2: float, decay: float, biases: bool) -> Candidate:
        values = {"l2": l2, "l2_bias": l2 * biases, "decay": decay, "decay_bias": decay * biases}
        return tuple(Change(field, value, config.all_layers) for field, value in values.items())

    if amount := config.layers[0].decay or config.layers[0].l2:
        for biases in (False, True):
            yield from (penalty(amount, 0.0, biases), penalty(0.0, amount, biases))
        yield penalty(0.0, 0.0, False)
    if config.clipping:
        yield from ((Change("clipping", name),) for name in CATALOGUE["clipping"])
