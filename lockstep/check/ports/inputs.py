"""Finding batches that both models take. These functions run in a model's own process."""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from lockstep.check.frameworks.model import Inputs, InputSpec, Model, flatten
from lockstep.check.graph.views import Tensor
from lockstep.errors import BadInput

BATCH_COUNT = 5
ROWS = 8
LARGE_EXAMPLE = 20_000  # With more values than this in an example, a batch has only two rows.
FREE_LENGTHS = (16, 32, 64, 224)  # for an axis whose length the model leaves open
MAX_ARRANGEMENTS = 8


def own_batches(model: Model, shape: tuple[int, ...] | None) -> list[Inputs] | None:
    """Return batches from the file's inputs(), from a given shape, or for the model's own shapes."""
    if shape is None and callable(make := getattr(model.file.module, "inputs", None)):
        with model.file.running("inputs()"):
            batches = [_as_inputs(make(np.random.default_rng(n))) for n in range(BATCH_COUNT)]
        model.predict(batches[0])
        return batches
    specs = [(shape, "float32")] if shape else model.input_specs()
    if not specs:
        return None
    lengths = FREE_LENGTHS if any(None in shape for shape, _ in specs) else FREE_LENGTHS[:1]
    filled = [
        [(tuple(n or free for n in shape), dtype) for shape, dtype in specs] for free in lengths
    ]
    return _first_that_runs(model, filled)


def guessed_batches(model: Model) -> list[Inputs] | None:
    """Return batches of a shape that the model's first layer suggests, if it takes one."""
    try:
        return _first_that_runs(model, model.guess_input_specs())
    except BadInput:
        return None


def arrangements(model: Model, batches: list[Inputs], is_own: bool) -> list[list[Inputs]]:
    """Return each way of giving the other model's batches to this one without an error."""
    if not is_own and callable(adapt := getattr(model.file.module, "adapt", None)):
        with model.file.running("adapt()"):
            batches = [_as_inputs(adapt(*(x.copy() for x in batch))) for batch in batches]
        is_own = True
    if is_own:
        model.predict(batches[0])
        return [batches]
    errors, found = [], []
    for moves in islice(product(*(_moves(model, x) for x in batches[0])), MAX_ARRANGEMENTS):
        moved = [
            tuple(np.moveaxis(x, *move) for x, move in zip(batch, moves, strict=True))
            for batch in batches
        ]
        try:
            model.predict(moved[0])
            found.append(moved)
        except BadInput as error:
            errors.append(error)
    if not found:
        shapes = ", ".join(str(x.shape) for x in batches[0])
        raise BadInput(
            f"It doesn't take a batch of shape {shapes}, as it is or with the channel axis moved. "
            f"If it needs another form, define adapt(*inputs). {errors[0]}"
        )
    return found


def has_adapter(model: Model) -> bool:
    return hasattr(model.file.module, "adapt")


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


def _as_inputs(returned: object) -> Inputs:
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
                return list(_random_batches(model, specs, as_ids))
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
