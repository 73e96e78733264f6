"""A trainer in another process."""

from typing import Any

from lockstep.training.history import StackIndex
from lockstep.training.workers.worker import Worker
from lockstep_spec import Array, Record, Spec, State, Steps, Tensors


class RemoteTrainer:
    """The `Trainer` that a worker holds for a spec: alone, or in a seat of a stack."""

    def __init__(self, worker: Worker, spec: Spec, stack_index: StackIndex | None = None) -> None:
        self._worker, self._spec, self._stack_index = worker, spec, stack_index

    def load(self, state: State) -> None:
        self._call("load", state)

    def state(self) -> State:
        return self._call("state")

    def train(self, steps: Steps) -> Array:
        return self._call("train", steps)

    def trace(self, steps: Steps) -> list[Record]:
        return self._call("trace", steps)

    def update(self, gradients: Tensors, rate: float) -> None:
        self._call("update", gradients, rate)

    def outputs(self, x: Array) -> Array:
        return self._call("outputs", x)

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._worker.call("trainer", self._spec, self._stack_index, method, *arguments)
