"""The changes that a search may try on a recipe."""

from collections.abc import Iterator

from lockstep.check.handwritten.catalogue import CATALOGUE
from lockstep.check.handwritten.config import Change, Layer, ReferenceConfig
from lockstep.check.handwritten.formulas import NATURAL_OUTPUTS
from scratch_impl.activations import ACTIVATIONS

Move = tuple[Change, ...]

USUAL_SETTINGS: dict[str, dict[str, tuple[float, ...]]] = {
    "momentum": {"momentum": (0.5, 0.8, 0.95, 0.99)},
    "nesterov": {"momentum": (0.5, 0.8, 0.95, 0.99)},
    "rmsprop": {"rho": (0.9, 0.95, 0.999)},
    "adam": {"beta1": (0.5, 0.99), "beta2": (0.9, 0.99)},
}
OPTIMIZERS = ("sgd", "momentum", "nesterov", "rmsprop", "adam")
DECADES = (1e-3, 1e-6, 1e-5, 1e-4, 1e-2, 0.1, 1)


def moves(recipe: ReferenceConfig) -> Iterator[Move]:
    """Of two that explain as much, the earlier is named."""
    yield from _of_the_catalogue(recipe)
    yield from _of_structure(recipe)
    yield from _of_the_optimizer(recipe)


def knobs(recipe: ReferenceConfig) -> Iterator[list[Move]]:
    """For each number that can be fitted, the guesses to start from. Under plain descent a step is
    linear in most of them, so any will do."""
    every, adaptive = tuple(range(len(recipe.layers))), recipe.is_adaptive

    def guesses(name: str, *values: float) -> list[Move]:
        layers = every if hasattr(Layer, name) else ()
        return [(Change(name, value, layers),) for value in (values if adaptive else values[:1])]

    yield guesses("scale", 0.5, -1, 0.001, 0.01, 0.1, 2, 10, 100)
    yield guesses("bias_factor", 0.5, 0.1, 2, 10)
    yield guesses("l1", 1e-3, 1e-5, 1e-7)
    yield guesses("l2", *DECADES)
    if l2 := recipe.layers[0].l2:
        yield guesses("l2_bias", l2)
    if adaptive:
        yield guesses("lr", recipe.lr * 1.1)
        yield guesses("decay", 1e-3)
    if not recipe.clipping:
        kinds = [Change("clipping", name) for name in CATALOGUE["clipping"]]
        yield [(kind, Change("limit", limit)) for kind in kinds for limit in (1.0, 5.0)]


def _groups(numbers: list[int], last: int) -> list[tuple[int, ...]]:
    """A mistake is in every layer, in the hidden ones, or in one."""
    hidden = [number for number in numbers if number < last]
    groups = [tuple(numbers), tuple(hidden), *((number,) for number in numbers)]
    return list(dict.fromkeys(filter(None, groups)))


def _is_penalised(recipe: ReferenceConfig) -> bool:
    return any(layer.l1 or layer.l2 for layer in recipe.layers)


def _of_the_catalogue(recipe: ReferenceConfig) -> Iterator[Move]:
    every = range(len(recipe.layers))
    # Guards and clipping come with a number, and a divisor needs a penalty to divide.
    skipped = {"guarding", "clipping", None if _is_penalised(recipe) else "penalty_divisor"}
    for field in [each for each in CATALOGUE if each not in skipped]:
        for name, variation in CATALOGUE[field].items():
            fitting = [at for at in every if variation.applies(recipe, recipe.layers[at])]
            if field == "back" and variation.formula:  # nothing is passed back from the first layer
                fitting = [at for at in fitting if at]
            if hasattr(Layer, field):
                yield from ((Change(field, name, group),) for group in _groups(fitting, every[-1]))
            elif every[-1] in fitting:
                yield (Change(field, name),)
    yield Change("divisor", "sum"), Change("bias_gradient", "mean", tuple(every))


def _of_structure(recipe: ReferenceConfig) -> Iterator[Move]:
    layers, last = recipe.layers, len(recipe.layers) - 1
    for group in _groups(list(range(last)), last):
        yield from ((Change("activation", name, group),) for name in ACTIVATIONS)
    if leaky := tuple(at for at, layer in enumerate(layers) if layer.activation == "leaky_relu"):
        yield from ((Change("leak", leak, leaky),) for leak in (0.001, 0.02, 0.05, 0.1, 0.2, 0.3))
    if gelu := tuple(at for at, layer in enumerate(layers) if layer.activation == "gelu"):
        yield (Change("activation", "gelu_tanh", gelu),)
    for loss, output in NATURAL_OUTPUTS.items():
        yield Change("loss", loss), Change("activation", output, (last,))
    # Where no error is above 1, Huber's loss is MSE with a half, which is no bug.
    for loss in ("mse", "mae", "huber") if layers[-1].activation == "linear" else ("mse", "mae"):
        yield (Change("loss", loss),)
    for output in ("linear", "sigmoid", "tanh", "relu"):
        yield Change("loss", "mse"), Change("activation", output, (last,))
        yield (Change("activation", output, (last,)),)
    for group in _groups(list(range(last + 1)), last):
        for factor in (0.0, -1.0):
            weight = Change("weight_factor", factor, group)
            bias = Change("bias_factor", factor, group)
            yield (bias,)
            if len(group) <= last:  # in every layer, that would be a factor on the whole loss
                yield from [(weight,), (weight, bias)]


def _of_the_optimizer(recipe: ReferenceConfig) -> Iterator[Move]:
    every, first = tuple(range(len(recipe.layers))), recipe.layers[0]
    yield from ((Change("lr", rate),) for rate in (0.0, -recipe.lr))
    if recipe.is_adaptive:  # Keras' defaults, of which none helps much alone
        root = Change("root", "before" if recipe.optimizer == "adam" else "inside")
        eps = Change("eps", 1e-7)
        yield from [(eps,), (root, eps)]
        if recipe.optimizer == "rmsprop":
            yield root, eps, Change("rho", 0.9)
    if _is_penalised(recipe) and (recipe.clipping or recipe.batching):
        yield (Change("penalises_last", not recipe.penalises_last),)
    yield from ((Change("optimizer", name),) for name in OPTIMIZERS)
    for name, values in USUAL_SETTINGS.get(recipe.optimizer, {}).items():
        yield from ((Change(name, value),) for value in values)
    for field in ("running_variance", "root", "divisor"):  # a framework's own may be overridden
        yield (Change(field, None, every if hasattr(Layer, field) else ()),)

    def penalty(l2: float, decay: float, biases: bool) -> Move:
        values = {"l2": l2, "l2_bias": l2 * biases, "decay": decay, "decay_bias": decay * biases}
        return tuple(Change(name, value, every) for name, value in values.items())

    if amount := first.decay or first.l2:
        for biases in (False, True):
            yield from (penalty(amount, 0.0, biases), penalty(0.0, amount, biases))
        yield penalty(0.0, 0.0, False)
    if recipe.clipping:
        yield from ((Change("clipping", name),) for name in CATALOGUE["clipping"])
