"""PyTorch's losses, by Lockstep's names. The cross-entropies start from logits."""

from torch import nn

LOSSES: dict[str, type[nn.Module]] = {
    "binary_crossentropy": nn.BCEWithLogitsLoss,
    "crossentropy": nn.CrossEntropyLoss,
    "mse": nn.MSELoss,
}
