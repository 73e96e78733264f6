"""Grouping a program's steps into the functions that the model called, such as softmax."""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile
from pathlib import Path
from typing import NamedTuple

import jax

from lockstep.check.frameworks.jax_marks import MARK
from lockstep.check.frameworks.jax_program import Step

JAX = str(Path(jax.__file__).parent)
POOLING = str(Path("flax", "linen", "pooling.py"))  # NNX has the same functions.
# The files with JAX's functions on arrays, without those that only dispatch or loop.
FUNCTIONS = re.compile(
    r"_src.(nn|numpy|lax|image|scipy|random)\b(?!.(array_methods|ufunc_api|control_flow))|pooling"
)
RENAMED = {  # to the names by which graphs know these operations
    **dict.fromkeys(("astype", "asarray", "array", "convert_element_type"), "cast"),
    **dict.fromkeys(("swapaxes", "moveaxis", "matrix_transpose"), "transpose"),
    "expand_dims": "unsqueeze",
    "ravel": "flatten",
    "rewriting_take": "index",
    "concatenate": "concat",
}


class Function(NamedTuple):
    name: str
    steps: list[Step]


def functions(steps: list[Step]) -> Iterator[Function]:
    """Yield the runs of steps that come from one call. A marked layer stands alone."""
    for (name, _), group in groupby(steps, _call):
        yield Function(RENAMED.get(name, name), list(group))


def _call(step: Step) -> tuple[str, object]:
    """Return the outermost of JAX's functions that a step is in, and where that was called.

    Attention is left in its parts, so that its scale and its mask can be compared.
    """
    if step.equation.primitive is not MARK:
        frames = step.frames
        in_jax = takewhile(_is_library, (code.co_filename for code, _ in frames))
        for depth, file in reversed(list(enumerate(in_jax))):
            name = frames[depth][0].co_name
            if FUNCTIONS.search(file.removeprefix(JAX)) and "attention" not in name:
                return name.strip("_"), frames[depth + 1 :]
    return step.equation.primitive.name, step


def _is_library(file: str) -> bool:
    return file.startswith(JAX) or file.endswith(POOLING)
