"""A neural network and its backpropagation, written by hand in NumPy.

To train one, use `Model`. To learn how it works, read the modules in this order: layers,
activations, losses, network, optimizers, vector, trainer.
"""

from scratch_impl.model import Model

__all__ = ["Model"]
