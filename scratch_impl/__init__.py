"""The network by hand, in NumPy.

Read layers, activations, losses, network, optimizers, vector, then trainer.
To use it, start at `Model`.
"""

from scratch_impl.model import Model

__all__ = ["Model"]
