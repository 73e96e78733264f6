"""The arithmetic of one seed's step, as pure functions: forward, loss, `jax.grad`, update."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_impl.layouts import from_flax, to_flax
from jax_impl.losses import penalty, row_losses
from jax_impl.network import Builders, Context, Layer, Model
from jax_impl.optimizers import apply_rule, build_rule
from jax_impl.vector import FlatState, Packing
from lockstep_spec import Node, Spec
from lockstep_spec.network import first_layers

Arrays = dict[str, jax.Array]


class Inputs(NamedTuple):
    """A batch of a fixed shape. A short one is filled up with rows that count for nothing."""

    x: Any
    y: Any
    masks: dict[str, Any]
    size: Any  # the number of real rows, which come first


class Pass(NamedTuple):
    """The results of a forward and a backward pass. XLA leaves out those that nothing uses."""

    loss: Any
    gradient: Any  # of all the weights, in one vector
    statistics: dict[str, Any]  # after the pass
    outputs: dict[str, Any]  # of each layer
    input_gradients: dict[str, Any]


class Step:
    """A network with its loss and its optimizer. It holds no state, so JAX can transform it."""

    overrides: ClassVar[Builders] = {}  # the builders to use instead of those in `BUILDERS`

    def __init__(self, spec: Spec) -> None:
        self.spec, self.network = spec, spec.network
        self.model = Model(spec.network, self.overrides)
        self.rule = build_rule(spec.optimizer)
        self.packing = Packing(spec.network.weight_shapes)
        first = set(first_layers(spec.network.tree))
        self.watched = [node for node in spec.network.nodes if node.name not in first]

    def advance(
        self, state: FlatState, inputs: Inputs, rate: jax.Array, watch: bool
    ) -> tuple[FlatState, Pass]:
        """Take a whole step. Return the state after it, and what its passes computed."""
        result = self.gradients(state, inputs, watch)
        state = state._replace(statistics=result.statistics)
        return self.descend(state, result.gradient, rate), result

    def gradients(self, state: FlatState, inputs: Inputs, watch: bool) -> Pass:
        """Take a forward and a backward pass. Only with `watch` does it give input gradients."""
        real_rows = np.arange(len(inputs.x), dtype=np.int32) < inputs.size

        def objective(weights: Arrays, probes: Arrays) -> Any:
            outputs = {}

            def run(node: Node, layer: Layer, x: jax.Array) -> jax.Array:
                outputs[node.name] = layer(x + probes[node.name] if node.name in probes else x)
                return outputs[node.name]

            variables = self._variables(weights, state.statistics)
            context = Context(True, inputs.masks, real_rows, run=run)
            z, changed = self.model.apply(variables, inputs.x, context, mutable=["batch_stats"])
            statistics = from_flax(self.network, changed.get("batch_stats", {}))
            return self.loss(weights, z, inputs, real_rows), (outputs, statistics)

        differentiate = jax.value_and_grad(objective, argnums=(0, 1), has_aux=True)
        weights, probes = self.packing.split(state.weights), self._probes(inputs.x) if watch else {}
        (loss, (outputs, statistics)), (of_weights, of_inputs) = differentiate(weights, probes)
        return Pass(loss, self.packing.join(of_weights), statistics, outputs, of_inputs)

    def loss(self, weights: Arrays, z: jax.Array, inputs: Inputs, real_rows: Any) -> jax.Array:
        """Return the mean loss of the real rows, with any penalty."""
        shares = real_rows / inputs.size.astype(z.dtype)
        loss = (shares * row_losses(self.spec, z, inputs.y)).sum()
        if self.spec.l1 or self.spec.l2:
            loss += penalty((weights[name] for name in self.network.penalised), self.spec)
        return loss

    def descend(self, state: FlatState, gradient: jax.Array, rate: jax.Array) -> FlatState:
        """Return the state after one optimizer step."""
        step, weights, moments, statistics = state
        direction, moments = apply_rule(self.rule, gradient, weights, moments, step)
        return FlatState(step + 1, weights - rate * direction, moments, statistics)

    def predict(self, weights: jax.Array, statistics: Arrays, x: jax.Array) -> Any:
        variables = self._variables(self.packing.split(weights), statistics)
        return self.model.apply(variables, x, Context())

    def _variables(self, weights: Arrays, statistics: Arrays) -> dict[str, Any]:
        collections = {"params": weights, "batch_stats": statistics}
        return {name: to_flax(self.network, tensors) for name, tensors in collections.items()}

    def _probes(self, x: jax.Array) -> Arrays:
        """Return zeros to add to the layers' inputs. Their gradients are those of the inputs."""
        return {
            node.name: jnp.zeros((len(x), *node.input.axes), self.spec.precision)
            for node in self.watched
        }
