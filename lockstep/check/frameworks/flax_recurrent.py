"""Reading Flax's recurrent cells, and the RNN that runs one over a sequence."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from lockstep.check.frameworks.flax_layers import Reader, VariablesOf, Views
from lockstep.check.frameworks.flax_noise import Call, built_in_name
from lockstep.check.frameworks.flax_variables import GATES
from lockstep.check.frameworks.jax_marks import marked
from lockstep.check.frameworks.jax_program import Slot
from lockstep.check.graph.functions import ACTIVATIONS
from lockstep.check.graph.layers import RECURRENT_SETTINGS, flipped
from lockstep.check.graph.recorder import Recorder

CELLS = {"SimpleCell": "rnn", "LSTMCell": "lstm", "OptimizedLSTMCell": "lstm", "GRUCell": "gru"}


def _cell(call: Call, variables_of: VariablesOf) -> Any:
    (carry, x), kind = call.arguments.values(), CELLS[call.layer]
    settings, (new_carry, y) = _settings(call.module), call.run()
    if settings is None or x.ndim != 2:
        return new_carry, y

    def record(recorder: Recorder, inputs: list[Slot], views: Views, outputs: list[Slot]) -> None:
        recorder.cell(kind, inputs[0], inputs[1:], outputs, views, settings)

    weights, inputs = _weights(kind, variables_of(call.module)), [x, *_states(carry)]
    states = marked(record, _states(new_carry), inputs, weights, takes_more_axes=False)
    return _carry(states), states[0]


def _rnn(call: Call, variables_of: VariablesOf) -> Any:
    """An RNN that can't be described as a whole is left to the marks of its cell."""
    cell, x = call.module.cell, call.input
    kind, zeros = CELLS.get(built_in_name(type(cell).__call__)), jax.nn.initializers.zeros
    if not (kind and (settings := _settings(cell)) and x.ndim == 3):
        return call.run()
    carry, lengths = (call.arguments.get(name) for name in ("initial_carry", "seq_lengths"))
    if carry is None and (cell.carry_init or zeros) is not zeros:
        return call.run()
    is_time_major, is_reversed = call.option("time_major"), call.option("reverse")
    is_flipped = is_reversed and not call.option("keep_order")

    def record(recorder: Recorder, inputs: list[Slot], views: Views, outputs: list[Slot]) -> None:
        value, *states = map(recorder.value_of, inputs)
        if is_time_major:
            value = recorder.apply("transpose", lambda x: x.swapaxes(0, 1), value)
        rows, steps = recorder.values[value].shape[:2]
        ends = np.full(rows, steps) if lengths is None else recorder.values[states.pop()]
        mask = None if lengths is None else np.arange(steps) < ends[:, None]
        described = settings | {"mask": mask, "reverse": bool(is_reversed)}
        sequence, *states = recorder.layer(kind, [value, *states], views, described)
        if is_flipped:
            sequence = recorder.apply("flip", lambda x: flipped(x, ends), sequence)
        if is_time_major:
            sequence = recorder.apply("transpose", lambda x: x.swapaxes(0, 1), sequence)
        for slot, value in zip(outputs, [sequence, *states], strict=True):
            recorder.bind(slot, value)

    with jax.disable_jit(False):  # Its loop need not be written out.
        last, sequence = call.proceed(*call.args, **call.kwargs | {"return_carry": True})
    inputs = [x, *_states(carry), *([] if lengths is None else [jnp.asarray(lengths)])]
    weights, outputs = _weights(kind, variables_of(cell)), [sequence, *_states(last)]
    sequence, *states = marked(record, outputs, inputs, weights, takes_more_axes=False)
    return (_carry(states), sequence) if call.option("return_carry") else sequence


def _states(carry: Any) -> list[Any]:
    """An LSTM's carry is (c, h), where the other frameworks have (h, c)."""
    return jax.tree.leaves(carry)[::-1]


def _carry(states: list[Any]) -> Any:
    return tuple(states[::-1]) if states[1:] else states[0]


def _settings(cell: Any) -> dict[str, Any] | None:
    functions = {"activation": cell.activation_fn}
    functions["gate_activation"] = getattr(cell, "gate_fn", jax.nn.sigmoid)
    names = {
        setting: next((name for name in ACTIVATIONS if getattr(jax.nn, name, None) is each), None)
        for setting, each in functions.items()
    }
    is_usual = all(names.values()) and not getattr(cell, "residual", False)
    return RECURRENT_SETTINGS | names if is_usual and "gelu" not in names.values() else None


def _weights(kind: str, own: Mapping[str, Any]) -> dict[str, Any]:
    """A cell has one bias. Only Linen's GRU has another, on the candidate's recurrent product."""
    layers = {name.removeprefix("dense_").rstrip("_"): layer for name, layer in own.items()}

    def joined(source: str, name: str) -> Any:
        if source not in layers:
            parts = [layers[source + gate].get(name) for gate in GATES[kind]]
        elif kind == "gru" and (fused := layers[source].get(name)) is not None:
            units = fused.shape[-1] // 3  # NNX has the reset gate first.
            parts = [fused[..., at * units : (at + 1) * units] for at in (1, 0, 2)]
        else:
            return layers[source].get(name)
        return None if any(each is None for each in parts) else jnp.concatenate(parts, -1)

    return {
        "kernel": joined("i", "kernel"),
        "recurrent_kernel": joined("h", "kernel"),
        "bias": joined("h" if kind == "lstm" else "i", "bias"),
        "recurrent_candidate_bias": layers.get("hn", {}).get("bias"),
    }


READERS: dict[str, Reader] = {"RNN": _rnn, **dict.fromkeys(CELLS, _cell)}
