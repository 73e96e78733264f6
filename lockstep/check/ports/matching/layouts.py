"""Finding a tensor of model B among the values of model A, however its axes are arranged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from lockstep.check.graph.graph import Graph
from lockstep.check.graph.tolerance import MASKED, STEP_TOLERANCE, is_close, typical_size
from lockstep.check.graph.views import Tensor

Shape = tuple[int, ...]
SAMPLE_SIZE = 64  # so many entries rule out most layouts, before whole tensors are compared
LARGE_PRIME = 1_000_003  # spreads that sample over a tensor
MAX_AXES = 6
ROUND_OFF = 3e-7  # Values of one model that are this close are the same numbers.


class Layout(NamedTuple):
    """Turns A's tensor into B's: reshape, reorder one axis, transpose, and reshape again."""

    shape: Shape
    axes: tuple[int, ...]
    target: Shape
    order: tuple[int, Tensor] | None = None  # an axis, and the order of its entries

    def apply(self, x: Tensor) -> Tensor:
        return self.transposed(x).reshape(self.target)

    def transposed(self, x: Tensor) -> Tensor:
        x = x.reshape(self.shape)
        return (x.take(self.order[1], self.order[0]) if self.order else x).transpose(self.axes)

    def indices(self) -> Tensor:
        """Return, in B's shape, where each entry lies in A's flattened tensor."""
        return self.apply(np.arange(np.prod(self.shape, dtype=int)))

    @property
    def keeps_order(self) -> bool:
        return not self.order and list(self.axes) == sorted(self.axes)


class Match(NamedTuple):
    value: int  # of A
    layout: Layout


class Signature(NamedTuple):
    """What a tensor keeps when its entries are rearranged."""

    length: float
    total: float

    @classmethod
    def of(cls, x: Tensor) -> "Signature":
        x = np.abs(x) if np.iscomplexobj(x) else x
        flat = np.nan_to_num(x.astype(float).ravel(order="K"), copy=False).clip(-MASKED, MASKED)
        return cls(float(np.sqrt(flat @ flat)), float(flat.sum() / np.sqrt(max(flat.size, 1))))

    def is_near(self, other: "Signature", tolerance: float = 2 * STEP_TOLERANCE) -> bool:
        gap = max(abs(self.length - other.length), abs(self.total - other.total))
        return gap <= tolerance * self.length


def is_permutation(x: Tensor) -> bool:
    return x.dtype.kind == "i" and x.ndim == 1 and np.array_equal(np.sort(x), np.arange(len(x)))


def have_same_numbers(a: Tensor, b: Tensor) -> bool:
    return a.size == b.size and is_close(np.sort(a, axis=None), np.sort(b, axis=None))


class ValueIndex:
    """The activations of model A, in groups of tensors that are rearrangements of each other."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.groups: dict[int, list[int]] = {}  # the group of each value, in order
        self._by_size: dict[int, list[tuple[Signature, list[int]]]] = defaultdict(list)
        in_order = [*graph.inputs, *(v for node in graph.nodes for v in node.inputs + node.outputs)]
        for value in dict.fromkeys(in_order):
            if value in graph.activations:
                self._add(value)

    def _add(self, value: int) -> None:
        array = self.graph.values[value]
        signature, known = Signature.of(array), self._by_size[array.size]
        group = next((group for other, group in known if signature.is_near(other, ROUND_OFF)), None)
        if group is None:
            known.append((signature, group := []))
        group.append(value)
        self.groups[value] = group

    def similar(self, x: Tensor) -> list[int]:
        """Return the values that may have the same numbers, the closest first."""
        if not (known := self._by_size.get(x.size)):
            return []
        signature = Signature.of(x)
        near = [pair for pair in known if signature.is_near(pair[0])]
        near.sort(key=lambda pair: abs(pair[0].length - signature.length))
        return [value for _, group in near for value in group]

    def find(self, x: Tensor, orders: Sequence[Tensor], shapes: Sequence[Shape]) -> Match | None:
        """Return a value of A that equals `x`. See `layout` for the other arguments."""
        values = self.similar(x)
        for value in sorted(values, key=lambda v: self.graph.values[v].shape != x.shape):
            if layout := self.layout(value, x, orders, shapes):
                return Match(value, layout)
        return None

    def layout(
        self, value: int, x: Tensor, orders: Sequence[Tensor], shapes: Sequence[Shape]
    ) -> Layout | None:
        """Return how a value of A becomes `x`, if it does.

        `orders` are the orders of channels or rows that B is known to use. `shapes` are those that
        B's numbers had on their way here; they and A's say which axes a flattened tensor hides.
        """
        relatives = [self.graph.values[each].shape for each in self.groups.get(value, [])]
        return find_layout(self.graph.values[value], x, orders, [*relatives, *shapes])


def find_layout(
    source: Tensor, x: Tensor, orders: Sequence[Tensor], shapes: Sequence[Shape]
) -> Layout | None:
    """Return how `source` becomes `x`, by way of its own shape or one of `shapes`."""
    if source.size != x.size or not x.size:
        return None
    sample = np.arange(SAMPLE_SIZE) * LARGE_PRIME % x.size
    expected = x.flat[sample]
    limit = 100 * STEP_TOLERANCE * (np.abs(expected) + typical_size(expected))
    swapped = [(shape[1], shape[0], *shape[2:]) for shape in [x.shape, *shapes] if shape[2:]]
    lengths = {len(order) for order in orders}
    for shape, axes in _transpositions((source.shape, *shapes, *swapped), x.shape):
        reorderings = [
            (axis, o) for axis, n in enumerate(shape) if n in lengths for o in orders if len(o) == n
        ]
        for order in [None, *reorderings]:
            candidate = (layout := Layout(shape, axes, x.shape, order)).transposed(source)
            with np.errstate(invalid="ignore"):
                is_ruled_out = (np.abs(candidate.flat[sample] - 1.0 * expected) > limit).any()
            if not is_ruled_out and is_close(candidate.reshape(x.shape), x):
                return layout
    return None


@cache
def _transpositions(shapes: tuple[Shape, ...], target: Shape) -> list[tuple[Shape, Shape]]:
    """Return each shape with each order of its axes that can give the target."""
    squeezed = dict.fromkeys(tuple(n for n in shape if n != 1) for shape in shapes)
    plain = next(iter(squeezed))
    return [(plain, tuple(range(len(plain))))] + [
        (shape, axes)
        for shape in squeezed
        if len(shape) <= MAX_AXES
        for axes in permutations(range(len(shape)))
        if _can_become([shape[axis] for axis in axes], target)
    ]


def _can_become(shape: list[int], target: Shape) -> bool:
    """Return whether merging or splitting whole axes turns one shape into the other."""
    ends, target_ends = set(np.cumprod(shape).tolist()), set(np.cumprod(target).tolist()) - {1}
    return all(max(a, b) % min(a, b) == 0 for a in ends for b in target_ends)


def axis_orders(x: Tensor, target: Shape) -> Iterator[Tensor]:
    """Yield each transposition of `x` that has the target's shape, apart from axes of length 1."""
    x, wanted = np.squeeze(x), [length for length in target if length != 1]
    if x.ndim == len(wanted) <= MAX_AXES:
        for axes in permutations(range(x.ndim)):
            if [x.shape[axis] for axis in axes] == wanted:
                yield x.transpose(axes).reshape(target)
