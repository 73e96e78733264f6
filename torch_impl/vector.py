"""All of a network's parameters as one tensor.

An optimizer's time goes on calls for each tensor, not on arithmetic. So it is given this one alone.
"""

import torch
from torch import nn


class Vector:
    """The parameters become views of `whole`. In a stack, that has a row for each seed."""

    def __init__(self, parameters: dict[str, nn.Parameter], stack: tuple[int, ...]) -> None:
        self.parameters, self.first_axis = parameters, len(stack)
        self.whole = self.joined([parameter.detach() for parameter in parameters.values()])
        for name, view in self.parts(self.whole).items():
            parameters[name].data = view

    def joined(self, parts: list[torch.Tensor]) -> torch.Tensor:
        return torch.cat([part.flatten(self.first_axis) for part in parts], dim=-1)

    def parts(self, vector: torch.Tensor) -> dict[str, torch.Tensor]:
        """Views of a tensor that is laid out as `whole` is, by the parameters' names."""
        shapes = {name: parameter.shape for name, parameter in self.parameters.items()}
        pieces = vector.split([shape[self.first_axis :].numel() for shape in shapes.values()], -1)
        return {name: piece.view(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
