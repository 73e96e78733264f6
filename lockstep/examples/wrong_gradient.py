"""A trainer that repeats the mistake of a well-known Titanic tutorial."""

from lockstep_spec import Spec
from scratch_impl.activations import Activation, sigmoid
from scratch_impl.trainer import ScratchTrainer


class TutorialTrainer(ScratchTrainer):
    """Backpropagates through sigmoid layers with the slope of tanh."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        for layer in spec.network.layers:
            if layer.activation == "sigmoid":
                # The right slope is a * (1 - a). Both are positive, so the network still learns.
                wrong = Activation(sigmoid, slope=lambda z, a: 1 - a**2)
                self.network.layers[f"activation{layer.number}"] = wrong
