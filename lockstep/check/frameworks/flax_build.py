"""Telling apart the items that a Flax file's build() returns."""

from collections.abc import Mapping
from typing import Any

from flax import linen, nnx
from flax.training.train_state import TrainState

from lockstep.check.frameworks.flax_linen import LinenModel
from lockstep.check.frameworks.flax_model import FlaxModel
from lockstep.check.frameworks.flax_nnx import NnxModel
from lockstep.check.process.user_file import UserFile
from lockstep.errors import BadInput

FORMS = (
    "For Flax, build() should return a module or (module, optimizer, loss_fn), where the optimizer "
    "is an Optax transformation or an nnx.Optimizer. A Linen module may be followed by its "
    "variables, and a TrainState may stand for the module, the variables and the optimizer."
)


def flax_model(file: UserFile, built: Any) -> FlaxModel | None:
    """Return the model, or None if what was built is nothing of Flax's."""
    first, *others = built if isinstance(built, tuple | list) and built else [built]
    if isinstance(first, TrainState):
        return _from_state(file, first, others)
    if not isinstance(first, linen.Module | nnx.Module):
        return None
    is_linen = isinstance(first, linen.Module)
    variables = others.pop(0) if is_linen and others and isinstance(others[0], Mapping) else None
    optimizer, loss_fn = [*others, None, None][:2]
    is_optimizer = hasattr(optimizer, "init") and hasattr(optimizer, "update")
    is_optimizer |= isinstance(optimizer, nnx.Optimizer) and not is_linen
    if others[2:] or not ((is_optimizer or optimizer is None) and _is_loss(loss_fn)):
        raise BadInput(FORMS)
    if isinstance(first, linen.Module):
        return LinenModel(file, first, variables, optimizer, loss_fn)
    with file.running("Splitting the module into its graph and its state"):
        return NnxModel(file, first, optimizer, loss_fn)


def _from_state(file: UserFile, state: TrainState, others: list[Any]) -> FlaxModel:
    module, loss_fn = getattr(state.apply_fn, "__self__", None), next(iter(others), None)
    if not isinstance(module, linen.Module):
        raise BadInput("The TrainState's apply_fn should be the apply method of a Linen module.")
    if others[1:] or not _is_loss(loss_fn):
        raise BadInput(FORMS)
    variables = dict(state.params) if "params" in state.params else {"params": state.params}
    if statistics := getattr(state, "batch_stats", None):
        variables["batch_stats"] = statistics
    return LinenModel(file, module, variables, state.tx, loss_fn, state)


def _is_loss(loss_fn: Any) -> bool:
    return loss_fn is None or callable(loss_fn)
