"""A trainer that repeats the mistake of a well-known Titanic tutorial."""

from lockstep_spec import Spec, layers
from scratch_impl.activations import Activation, sigmoid
from scratch_impl.trainer import ScratchTrainer


class TutorialTrainer(ScratchTrainer):
    """Backpropagates through sigmoid layers with the slope of tanh."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        for node in spec.network.nodes_of(layers.Activation):
            if node.spec.function == "sigmoid":
                # The right slope is a * (1 - a). Both are positive, so the network still learns.
                wrong = Activation(sigmoid, slope=lambda z, a: 1 - a**2)
                self.network.layers[node.name] = wrong
