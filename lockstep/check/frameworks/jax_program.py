"""A jaxpr as a flat list of the steps that its outputs need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np
from jax.extend.core import Literal

from lockstep.check.frameworks.jax_marks import MARK
from lockstep.check.graph.views import View

CALLS = ("jit", "closed_call", "remat2", "checkpoint", "custom_jvp_call", "custom_vjp_call")
RESHAPES = ("reshape", "squeeze", "broadcast_in_dim", "convert_element_type", "copy")
Frames = list[tuple[CodeType, int]]  # with the offset of each one's instruction, innermost first


@dataclass(eq=False)
class Slot:
    """One value of the program."""

    dtype: Any
    array: Any = None  # once it is known
    is_constant: bool = False  # It depends neither on the inputs nor on the variables.
    view: View | None = None  # if it only rearranges some entries of a variable
    is_parameter: bool = False  # That view is a whole variable, or one layer's share of a stack.


@dataclass(eq=False)
class Step:
    equation: Any
    inputs: list[Slot]
    outputs: list[Slot]
    outer: "Step | None"  # the call that it is inside
    views: dict[str, View] = field(default_factory=dict)  # the weights of a marked layer

    @property
    def frames(self) -> Frames:
        traceback = self.equation.source_info.traceback
        own = list(zip(*traceback.raw_frames(), strict=True)) if traceback else []
        return own + (self.outer.frames if self.outer else [])

    @property
    def named_scopes(self) -> str:
        outer = self.outer.named_scopes if self.outer else ""
        return f"{outer}/{self.equation.source_info.name_stack}"


def flat_program(jaxpr: Any, inputs: Sequence[Slot]) -> tuple[list[Step], list[Slot]]:
    """Return the steps and the outputs. A marked layer is one step, if its weights are views."""
    steps: list[Step] = []
    outputs = _inline(jaxpr, inputs, None, steps)
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if any(slot in needed and not slot.is_parameter for slot in step.outputs):
            needed.update(step.inputs)
            kept.append(step)
    return kept[::-1], outputs


def _inline(
    jaxpr: Any, inputs: Sequence[Slot], outer: Step | None, steps: list[Step]
) -> list[Slot]:
    constants = [Slot(None, x, is_constant=True) for x in getattr(jaxpr, "consts", ())]
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    slots = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def slot(atom: Any) -> Slot:
        if not isinstance(atom, Literal):
            return slots[atom]
        kind: Any = atom.aval
        return Slot(kind.dtype, np.asarray(atom.val, kind.dtype), is_constant=True)

    for equation in jaxpr.eqns:
        made = [Slot(each.aval.dtype) for each in equation.outvars]
        step = Step(equation, [slot(each) for each in equation.invars], made, outer)
        if equation.primitive.name in CALLS:
            body = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            made = _inline(body, step.inputs, step, steps)
        elif equation.primitive is MARK:
            made = _add_layer(step, steps)
        else:
            _classify_outputs(step)
            steps.append(step)
        slots.update(zip(equation.outvars, made, strict=True))
    return [slot(each) for each in jaxpr.outvars]


def _add_layer(step: Step, steps: list[Step]) -> list[Slot]:
    """A layer whose weights are computed is left as the operations that it consists of."""
    mark = step.equation.params["mark"]
    results, operands = step.inputs[: mark.output_count], step.inputs[mark.output_count :]
    step.inputs, weights = operands[: mark.input_count], operands[mark.input_count :]
    step.views = {role: x.view for role, x in zip(mark.roles, weights, strict=True) if x.view}
    if len(step.views) < len(weights):
        return results
    steps.append(step)
    return step.outputs


def _classify_outputs(step: Step) -> None:
    for slot in step.outputs:
        slot.is_constant = all(each.is_constant for each in step.inputs)
    views = [each.view for each in step.inputs if each.view]
    if views and len(views) == len(step.inputs) and (view := _rearranged(step.equation, views)):
        [slot], is_indexed = step.outputs, step.equation.primitive.name == "squeeze"
        is_whole = step.inputs[0].is_parameter and view.size == views[0].size
        slot.view, slot.is_parameter = view, is_whole or is_indexed


def _rearranged(equation: Any, views: list[View]) -> View | None:
    name, params, view = equation.primitive.name, equation.params, views[0]
    shape = equation.outvars[0].aval.shape
    if name in RESHAPES and np.prod(shape) == view.size:
        return view.reshape(*shape)
    if name == "transpose":
        return view.transpose(*params["permutation"])
    if name == "slice" and not any(n > 1 for n in params["strides"] or ()):
        for axis, ends in enumerate(
            zip(params["start_indices"], params["limit_indices"], strict=True)
        ):
            view = view.take(range(*ends), axis)
        return view
    if name == "concatenate" and all(each.variable == view.variable for each in views):
        indices = np.concatenate([each.indices() for each in views], params["dimension"])
        whole = View(view.variable, view.variable_shape, view.variable_shape)
        return whole.reshape(-1).take(indices.ravel(), 0).reshape(*shape)
    return None
