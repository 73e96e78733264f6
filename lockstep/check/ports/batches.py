"""Deciding which file, or which option, supplies the batches of a check."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lockstep.check.frameworks.model import Inputs
from lockstep.check.ports import inputs
from lockstep.check.side import Side
from lockstep.errors import BadInput

MAX_ROWS = 32  # of one batch from --data


class InputOptions(NamedTuple):
    shape: tuple[int, ...] | None = None  # of one example for A
    data: Path | None = None  # an .npz file with A's inputs, and perhaps targets


def supply(sides: list[Side], options: InputOptions) -> tuple[Side, str]:
    """Give one side its batches. Return that side, and where the batches come from."""
    first = sides[0]
    if options.data:
        first.batches, first.targets = _read(options.data)
        with _blaming("--data"):
            first.ask("predict", first.batches[0])
        return first, f"from {options.data.name}"
    if options.shape:
        with _blaming("--input"):
            batches = first.call(inputs.own_batches, options.shape)
        first.batches = batches or []
        return first, "of random inputs"
    for side in sorted(sides, key=lambda side: side.call(inputs.reluctance_to_supply)):
        if batches := side.call(inputs.own_batches, None):
            side.batches = batches
            is_own = side.call(inputs.has_inputs)
            return side, f"from inputs() in {side.name}" if is_own else "of random inputs"
    for side in sides:
        if batches := side.call(inputs.guessed_batches):
            side.batches = batches
            return side, "of random inputs"
    raise BadInput(
        f"{first.name} doesn't say what its inputs look like. Give one example's shape, as in "
        "--input 3,32,32, or real inputs with --data, or define inputs(rng) in the file."
    )


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"The first model doesn't take the inputs from {option}. {error}") from None


def _read(path: Path) -> tuple[list[Inputs], list[Inputs]]:
    """Return the inputs and the targets in batches of equal size."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} can't be read as an .npz file of numbers: {error}") from None
    x, y = ([name for name in arrays if name.startswith(letter)] for letter in "xy")
    if not x:
        raise BadInput(
            f"{path.name} has no array x, only {', '.join(arrays) or 'nothing'}. Save it with "
            "np.savez(path, x=..., y=...), and name several inputs x0, x1 and so on."
        )
    for name in x + y:
        if arrays[name].dtype.kind not in "fiub" or not np.isfinite(arrays[name]).all():
            raise BadInput(f"In {path.name}, {name} should hold finite numbers only.")
    lengths = {len(arrays[name]) if arrays[name].ndim else 0 for name in x + y}
    if len(lengths) > 1 or not (length := lengths.pop()):
        shapes = ", ".join(f"{name} is {arrays[name].shape}" for name in x + y)
        raise BadInput(
            f"The arrays in {path.name} should have one row for each example, but {shapes}."
        )
    is_large = sum(arrays[name][0].size for name in x) > inputs.LARGE_EXAMPLE
    rows = min(length, 4 if is_large else MAX_ROWS)
    starts = range(0, length - rows + 1, rows)[: inputs.BATCH_COUNT]
    batches = [
        [tuple(arrays[n][at : at + rows] for n in names) for at in starts] for names in (x, y)
    ]
    return batches[0], batches[1] if y else []
