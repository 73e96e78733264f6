"""Finding batches that both models take. These functions run in a model's own process."""

from collections.abc import Iterator, Mapping
from itertools import islice, product

import numpy as np

from lockstep.check.frameworks.model import Inputs, InputSpec, Model, UnfilledArgument, flatten
from lockstep.check.graph.views import Tensor
from lockstep.errors import BadInput

BATCH_COUNT = 5
ROWS = 11  # No other axis is likely to have this length, so the batch can be told from them.
LARGE_EXAMPLE = 20_000  # With more values than this in an example, a batch has only two rows.
FREE_LENGTHS = (16, 32, 64, 224)  # for an axis whose length the model leaves open
MAX_ARRANGEMENTS = 8
Names = tuple[str, ...] | None  # the keys of the inputs, if they are in a dict


def own_batches(model: Model, shape: tuple[int, ...] | None) -> list[Inputs] | None:
    """Return batches from the file's inputs(), for a given shape, or for the model's own."""
    if shape is None and callable(make := getattr(model.file.module, "inputs", None)):
        with model.file.running("inputs()"):
            batches = [
                _as_inputs(model, make(np.random.default_rng(n))) for n in range(BATCH_COUNT)
            ]
        model.predict(batches[0])
        return batches
    specs = [(shape, "float32")] if shape else model.input_specs()
    if not specs:
        return None
    lengths = FREE_LENGTHS if any(None in shape for shape, _ in specs) else FREE_LENGTHS[:1]
    filled: list[list[InputSpec]] = [
        [(tuple(n or free for n in shape), dtype) for shape, dtype in specs] for free in lengths
    ]
    return _first_that_runs(model, filled)


def guessed_batches(model: Model) -> list[Inputs] | None:
    """Return batches of a shape that the model's first layer suggests, if it takes one."""
    try:
        return _first_that_runs(model, model.guess_input_specs())
    except BadInput:
        return None


def arrangements(model: Model, batches: list[Inputs], names: Names) -> list[list[Inputs]]:
    """Return each way of giving the other model's batches to this one without an error."""
    if callable(adapt := getattr(model.file.module, "adapt", None)):
        with model.file.running("adapt()"):
            batches = [_as_inputs(model, adapt(*map(np.copy, batch))) for batch in batches]
        model.predict(batches[0])
        return [batches]
    choices = product(*(_moves(model, x) for x in batches[0]))
    moved = [
        [tuple(map(np.moveaxis, batch, *zip(*moves, strict=True))) for batch in batches]
        for moves in islice(choices, MAX_ARRANGEMENTS)
    ]
    shapes = _declared_shapes(model)  # If the file says what it takes, no other form is tried.
    moved = [each for each in moved if [x.shape[1:] for x in each[0]] == shapes] or moved
    errors = []
    for model.input_names in dict.fromkeys([names, None]):
        found = []
        for each in moved:
            try:
                model.predict(each[0])
                found.append(each)
            except BadInput as error:
                errors.append(error)
        if found:
            return found
    if all(isinstance(each, UnfilledArgument) for each in errors):
        raise errors[0]
    raise BadInput(
        f"It doesn't take a batch of shape {describe_shapes(batches[0])}, as it is or with the "
        f"channel axis moved. If it needs another form, define adapt(*inputs). {errors[0]}"
    )


def input_names(model: Model) -> Names:
    return model.input_names


def describe_shapes(batch: Inputs) -> str:
    return " and ".join(str(x.shape) for x in batch)


def _declared_shapes(model: Model) -> list[tuple[int | None, ...]]:
    if not has_inputs(model):
        return [shape for shape, _ in model.input_specs() or []]
    with model.file.running("inputs()"):
        batch = _as_inputs(model, model.file.module.inputs(np.random.default_rng(0)))
    return [x.shape[1:] for x in batch]


def reluctance_to_supply(model: Model) -> tuple[bool, bool]:
    """A file with adapt() expects the other's batches, and one with inputs() offers its own."""
    return hasattr(model.file.module, "adapt"), not has_inputs(model)


def has_inputs(model: Model) -> bool:
    return hasattr(model.file.module, "inputs")


def _moves(model: Model, x: Tensor) -> list[tuple[int, int]]:
    """Return where an input's channel axis may have to go, the likeliest first."""
    if x.ndim < 3:
        return [(0, 0)]
    usual, unusual = ((-1, 1), (1, -1)) if model.framework == "torch" else ((1, -1), (-1, 1))
    has_channels_there = x.ndim > 3 and x.shape[usual[0]] < x.shape[usual[1]]
    moves = [usual, (0, 0)] if has_channels_there else [(0, 0), usual]
    return moves if x.ndim == 3 else [*moves, unusual]


def _as_inputs(model: Model, returned: object) -> Inputs:
    """Return a batch as a tuple. If it is a dict, the model will get its inputs by those names."""
    if isinstance(returned, Mapping):
        model.input_names = tuple(returned)
    arrays = tuple(map(np.asarray, flatten(returned, lambda x: hasattr(x, "__array__"))))
    if not arrays or any(x.dtype.kind not in "fiub" or not x.size or not x.ndim for x in arrays):
        raise BadInput(
            "inputs() and adapt() should return an array of numbers, or a tuple of them."
        )
    return arrays


def _first_that_runs(model: Model, candidates: list[list[InputSpec]]) -> list[Inputs] | None:
    errors = []
    for specs in candidates:
        for as_ids in (False, True):  # PyTorch's embeddings take only integers.
            try:
                batches = list(_random_batches(model, specs, as_ids))
                if all(np.isfinite(each).all() for each in model.predict(batches[0])):
                    return batches
                return [tuple(map(np.abs, batch)) for batch in batches]  # It may take logarithms.
            except BadInput as error:
                errors.append(error)
    if errors:
        raise errors[0]
    return None


def _random_batches(model: Model, specs: list[InputSpec], as_ids: bool) -> Iterator[Inputs]:
    """Yield normal noise, and valid ids for the inputs that reach an embedding."""
    shapes = [tuple(length or 1 for length in shape) for shape, _ in specs]
    dtypes = ["int64" if as_ids else dtype for _, dtype in specs]
    rows = 2 if sum(np.prod(shape) for shape in shapes) > LARGE_EXAMPLE else ROWS
    trial = tuple(np.zeros((2, *s), dtype) for s, dtype in zip(shapes, dtypes, strict=True))
    model.predict(trial)
    limits = _id_limits(model, trial)
    for seed in range(BATCH_COUNT):
        random = np.random.default_rng(seed)
        lengths = np.append(1.0, random.uniform(0.4, 1, rows - 1))  # as shares of a sequence
        yield tuple(
            _random_input(random, (rows, *shape), dtype, limit, lengths)
            for shape, dtype, limit in zip(shapes, dtypes, limits, strict=True)
        )


def _id_limits(model: Model, inputs: Inputs) -> list[int | None]:
    """Return for each input the size of the smallest embedding that it gives ids to."""
    if not model.has_embedding():
        return [None] * len(inputs)
    graph, sizes = model.trace(inputs, training=False), list[list[int]]([] for _ in inputs)
    for node in (node for node in graph.nodes if node.kind == "embedding"):
        sources = {*node.inputs, *(v for each in graph.ancestors(node.inputs) for v in each.inputs)}
        for at, value in enumerate(graph.inputs):
            if value in sources and not graph.layers_before(node.inputs):
                sizes[at].append(node.weights["table"].shape[0])
    return [min(each, default=None) for each in sizes]


def _random_input(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: str,
    limit: int | None,
    lengths: Tensor,
) -> Tensor:
    """Sequences of ids end in padding, and any other integer or boolean sequence is their mask."""
    if limit is None and np.dtype(dtype).kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if np.dtype(dtype) == np.uint8:
        return random.integers(256, size=shape).astype(dtype)
    if len(shape) != 2 or shape[1] < 4:
        return random.integers(limit or 2, size=shape).astype("int64" if limit else dtype)
    is_real = np.arange(shape[1]) < lengths[:, None] * shape[1]
    if limit is None:
        return is_real.astype(dtype)
    return random.integers(min(1, limit - 1), limit, size=shape) * is_real
