"""Tracing a Flax model: known layers as a whole, and anything else by JAX's functions.

JAX first turns the forward pass into a program, with jit and scan written out and the layers
marked. That program is then run step by step, and recorded.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from lockstep.check.frameworks import flax_layers, flax_recurrent
from lockstep.check.frameworks.flax_model import is_array, to_array
from lockstep.check.frameworks.flax_noise import Call, Repeatable
from lockstep.check.frameworks.jax_functions import Function, functions
from lockstep.check.frameworks.jax_marks import MARK, marked
from lockstep.check.frameworks.jax_program import Slot, Step, flat_program
from lockstep.check.frameworks.model import Inputs, flatten, keys_of
from lockstep.check.graph.graph import Graph
from lockstep.check.graph.recorder import Recorder, Scope
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.places import place_in

if TYPE_CHECKING:
    from lockstep.check.frameworks.flax_model import FlaxModel

READERS = flax_layers.READERS | flax_recurrent.READERS
SCOPE_NUMBER = re.compile(r"lockstep_scope_(\d+)")


def trace(model: "FlaxModel", inputs: Inputs, training: bool) -> Graph:
    weights, tensors, tracer = model.get_weights(), model.to_tensors(inputs), Tracer(model)
    output_names: list[str | None] = []

    def forward(arrays: list[Any], tensors: list[Any]) -> list[Any]:
        named: Weights = dict(zip(weights, arrays, strict=True))
        with tracer.active(), jax.disable_jit():
            returned, _ = model.call(named, tensors, training)
        output_names.extend(keys_of(returned, is_array))
        return list(flatten(returned, is_array))

    recorder = Recorder(weights, lambda slot: slot.array)
    recorder.randomness = tracer.randomness
    variables = [
        Slot(x.dtype, view=recorder.whole(n), is_parameter=True) for n, x in weights.items()
    ]
    input_slots = [Slot(x.dtype, x) for x in tensors]
    input_values = [recorder.add_input(slot) for slot in input_slots]
    with model.file.running("Its forward pass"):
        jaxpr = jax.make_jaxpr(forward)(list(weights.values()), tensors)
        steps, outputs = flat_program(jaxpr, [*variables, *input_slots])
        _run(recorder, steps, outputs, tracer.scopes)
    return recorder.finish(model.file.source.name(), "flax", input_values, outputs, output_names)


class Tracer(Repeatable):
    """Marks the layers and the dropouts, and numbers the module that each step belongs to."""

    def __init__(self, model: "FlaxModel") -> None:
        super().__init__(model)
        self.scopes: list[Scope] = []

    def intercept(self, call: Call) -> Any:
        self.scopes.append(call.scope)
        with jax.named_scope(f"lockstep_scope_{len(self.scopes) - 1}"):
            return super().intercept(call)

    def run(self, call: Call) -> Any:
        read = READERS.get(call.layer)
        return read(call, self.model.variables_of) if read else call.run()

    def drop(self, x: Any, **settings: Any) -> Any:
        def record(recorder: Recorder, inputs: list[Slot], _: Any, outputs: list[Slot]) -> None:
            if inputs[0].array.shape != x.shape:  # Under vmap, it can't be given a mask.
                settings.pop("call", None)
            recorder.bind(outputs[0], recorder.dropout(recorder.value_of(inputs[0]), **settings))

        return marked(record, [x], [x], {})[0]


def _run(recorder: Recorder, steps: list[Step], outputs: list[Slot], scopes: list[Scope]) -> None:
    for step in steps:
        if step.equation.primitive.name == "random_bits":
            recorder.randomness["other"] += 1
        if step.outputs[0].is_constant:
            results = _compute(step, [slot.array for slot in step.inputs])
            for slot, result in zip(step.outputs, results, strict=True):
                slot.array = result
    steps = [step for step in steps if not step.outputs[0].is_constant]
    uses = Counter([*outputs, *(slot for step in steps for slot in step.inputs)])
    for slot in uses:
        if slot.is_constant:
            slot.array = to_array(slot.array)
        elif slot.view and slot.is_parameter:
            slot.array = slot.view.read(recorder.weights)
            recorder.parameters[recorder.value_of(slot)] = slot.view

    for function in functions(steps):
        first = function.steps[0]
        numbers = SCOPE_NUMBER.findall(first.named_scopes)
        scope = scopes[int(numbers[-1])] if numbers else Scope()
        place = (scope.is_built_in and scope.created_at) or place_in(first.frames)
        with recorder.inside(scope._replace(created_at=place or scope.created_at)):
            if first.equation.primitive is MARK:
                record = first.equation.params["mark"].record
                record(recorder, first.inputs, first.views, first.outputs)
                for slot in first.outputs:
                    slot.array = recorder.values[recorder.value_of(slot)]
            else:
                _record_function(recorder, function, uses)


def _record_function(recorder: Recorder, function: Function, uses: Counter[Slot]) -> None:
    read = Counter(slot for step in function.steps for slot in step.inputs)
    made = dict.fromkeys(slot for step in function.steps for slot in step.outputs)
    inputs = [slot for slot in read if not slot.is_constant and slot not in made]
    outputs = [slot for slot in made if uses[slot] > read[slot]]
    run = _replay(function.steps, inputs, outputs)
    for slot, array in zip(outputs, run(*(slot.array for slot in inputs)), strict=True):
        slot.array = array
    constants = [slot.array for slot in read if slot.is_constant]
    recorder.operation(
        function.name,
        run,
        [recorder.value_of(slot) for slot in inputs],
        outputs,
        function.name if function.name in ("softmax", "concat") else "operation",
        constants=tuple(x.item() for x in constants if x.size == 1 and x.dtype.kind == "f"),
    )


def _replay(
    steps: list[Step], inputs: list[Slot], outputs: list[Slot]
) -> Callable[..., list[Tensor]]:
    def run(*arrays: Tensor) -> list[Tensor]:
        known = {x: np.asarray(array, x.dtype) for x, array in zip(inputs, arrays, strict=True)}
        for step in steps:
            results = _compute(step, [known.get(slot, slot.array) for slot in step.inputs])
            known.update(zip(step.outputs, results, strict=True))
        return [to_array(known[slot]) for slot in outputs]

    return run


def _compute(step: Step, arrays: list[Any]) -> list[Any]:
    primitive = step.equation.primitive
    arrays = [  # Values are kept in float32 between steps.
        np.asarray(x, jnp.bfloat16) if atom.aval.dtype == jnp.bfloat16 else x
        for x, atom in zip(arrays, step.equation.invars, strict=True)
    ]
    results = primitive.bind(*arrays, **step.equation.params)
    return results if primitive.multiple_results else [results]
