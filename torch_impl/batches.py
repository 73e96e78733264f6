"""Move a batch between Lockstep's layout and the one that the model computes in."""

import torch

from lockstep_spec import Array, Shape


def to_tensor(array: Array, shape: Shape) -> torch.Tensor:
    """Return a copy of the array as a tensor. An image's channels become its first axis."""
    tensor = copy(array)
    return tensor.movedim(-1, 1) if shape.kind == "image" else tensor


def to_array(tensor: torch.Tensor, shape: Shape) -> Array:
    """Return a copy of the tensor as an array of (rows, *shape.axes)."""
    tensor = tensor.movedim(1, -1) if shape.kind == "image" else tensor
    return tensor.detach().numpy().copy()


def copy(array: Array) -> torch.Tensor:
    """Return a copy of the array as a tensor.

    A view wouldn't do: the last bit of a matrix product can depend on memory alignment.
    """
    return torch.from_numpy(array).clone()
