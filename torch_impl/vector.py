"""Keep all of a network's parameters in one flat tensor.

On a small network, an optimizer spends its time on per-tensor overhead, so one tensor is faster.
"""

import torch
from torch import nn


class FlatParameters:
    """Parameters that are views of one tensor, `vector`. In a stack, it has a row for each seed."""

    def __init__(self, parameters: dict[str, nn.Parameter], stack: tuple[int, ...]) -> None:
        self.parameters, self.first_axis = parameters, len(stack)
        self.vector = self.flatten([parameter.detach() for parameter in parameters.values()])
        for name, view in self.unflatten(self.vector).items():
            parameters[name].data = view

    def flatten(self, parts: list[torch.Tensor]) -> torch.Tensor:
        """Concatenate one tensor for each parameter into a flat tensor."""
        return torch.cat([part.flatten(self.first_axis) for part in parts], dim=-1)

    def unflatten(self, vector: torch.Tensor) -> dict[str, torch.Tensor]:
        """Split a flat tensor into views with the parameters' names and shapes."""
        shapes = {name: parameter.shape for name, parameter in self.parameters.items()}
        pieces = vector.split([shape[self.first_axis :].numel() for shape in shapes.values()], -1)
        return {name: piece.view(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
