"""Drawing the initial weights."""

import numpy as np

from lockstep_spec.schedule import Init, Schedule
from lockstep_spec.spec import Spec
from lockstep_spec.trainer import Array, State


def initial_state(spec: Spec, schedule: Schedule) -> State:
    """Return the state at step 0: random weights, zero moments and fresh running statistics."""
    weights, statistics = {}, {}
    for layer in spec.network.layers:
        n, outputs = layer.number, layer.outputs
        shape = (layer.inputs, outputs)
        weights[f"dense{n}.weight"] = _sample(schedule.init, shape, schedule.bits("weights", n))
        if layer.has_bias:
            bits = schedule.bits("biases", n)
            weights[f"dense{n}.bias"] = _sample(schedule.bias_init, (outputs,), bits)
        if layer.norm != "none":
            weights[f"norm{n}.weight"] = np.ones(outputs)
            weights[f"norm{n}.bias"] = np.zeros(outputs)
        if layer.norm == "batch":
            statistics[f"norm{n}.running_mean"] = np.zeros(outputs)
            statistics[f"norm{n}.running_var"] = np.ones(outputs)
    moments = {
        moment: {name: np.zeros_like(weight) for name, weight in weights.items()}
        for moment in spec.optimizer.moments
    }
    return State(0, weights, moments, statistics).astype(spec.precision)


def _sample(init: Init, shape: tuple[int, ...], bits: np.random.PCG64) -> Array:
    rng = np.random.Generator(bits)
    match init:
        case "glorot":
            limit = np.sqrt(6 / sum(shape))
            return rng.uniform(-limit, limit, shape)
        case "he":
            return rng.normal(0, np.sqrt(2 / shape[0]), shape)
        case "normal":
            return rng.normal(0, 1, shape)
        case "uniform":
            return rng.uniform(0, 1, shape)
        case "zeros":
            return np.zeros(shape)
    raise ValueError(f"There is no initialisation {init}.")
