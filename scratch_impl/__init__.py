"""A neural network and its backpropagation, written by hand in NumPy.

To train one, use `Model`. To learn how it works, read the modules in this order: base, layers,
activations, losses, network, optimizers, vector, trainer. For images go on to convolution, and for
text to texts, sequences, recurrent and attention.
"""

from scratch_impl.model import Model

__all__ = ["Model"]
