"""Drawing the initial weights."""

import math

import numpy as np

from lockstep_spec.schedule import Init, Schedule
from lockstep_spec.spec import Spec
from lockstep_spec.trainer import Array, State

CONSTANTS = {"zeros": np.zeros, "ones": np.ones}


def initial_state(spec: Spec, schedule: Schedule) -> State:
    """Return the state at step 0: random weights, zero moments and fresh running statistics."""
    weights = {}
    number = -1  # each matrix has a random stream of its own, and so has the bias after it
    for name, (shape, init, _) in spec.network.weights.items():
        if init == "weights":
            number += 1
            weights[name] = _sample(schedule.init, shape, schedule.bits("weights", number))
        elif init == "biases":
            bits = schedule.bits("biases", max(number, 0))
            weights[name] = _sample(schedule.bias_init, shape, bits)
        else:
            weights[name] = CONSTANTS[init](shape)
    statistics = {
        name: CONSTANTS[init](shape) for name, (shape, init, _) in spec.network.statistics.items()
    }
    moments = {
        moment: {name: np.zeros_like(weight) for name, weight in weights.items()}
        for moment in spec.optimizer.moments
    }
    return State(0, weights, moments, statistics).astype(spec.precision)


def _sample(init: Init, shape: tuple[int, ...], bits: np.random.PCG64) -> Array:
    rng = np.random.Generator(bits)
    # A kernel's window counts towards both: (height, width, inputs, outputs).
    fan_in, fan_out = math.prod(shape[:-1]), math.prod(shape[:-2]) * shape[-1]
    match init:
        case "glorot":
            limit = np.sqrt(6 / (fan_in + fan_out))
            return rng.uniform(-limit, limit, shape)
        case "he":
            return rng.normal(0, np.sqrt(2 / fan_in), shape)
        case "normal":
            return rng.normal(0, 1, shape)
        case "uniform":
            return rng.uniform(0, 1, shape)
        case "zeros":
            return np.zeros(shape)
    raise ValueError(f"There is no initialisation {init}.")
