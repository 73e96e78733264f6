"""The parent's handle on one of the models that are checked."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lockstep.check.frameworks.build import build_model
from lockstep.check.frameworks.model import Inputs
from lockstep.check.graph.views import Tensor, Weights
from lockstep.check.process.client import UserProcess
from lockstep.check.process.user_file import UserFile

Result = TypeVar("Result")


@dataclass(eq=False)
class Side:
    process: UserProcess
    framework: str  # "keras", "torch", "flax" or "numpy"
    can_train: bool
    batches: list[Inputs] = field(default_factory=list)  # the same examples on both sides
    targets: list[tuple[Tensor, ...]] = field(default_factory=list)  # A's, if --data has any
    own_weights: Weights = field(default_factory=dict)  # as the file built them

    @classmethod
    def build(cls, process: UserProcess) -> "Side":
        """Build the model of the file that a process has loaded."""
        return cls(process, *process.call(_build))

    @property
    def name(self) -> str:
        return self.process.name

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Return `function(model, *arguments)` as the model's process computes it."""
        return self.process.call(_call_function, function, arguments)

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `Model`."""
        return self.process.call(_call_method, method, arguments)


def in_parallel(*calls: Callable[[], Result]) -> list[Result]:
    """Run calls that each wait for a different process."""
    pool = ThreadPoolExecutor()
    try:
        return [future.result() for future in [pool.submit(call) for call in calls]]
    finally:
        pool.shutdown(wait=False)  # After an error, the other process is about to be closed.


def _build(file: UserFile) -> tuple[str, bool]:
    file.model = build_model(file)
    return file.model.framework, file.model.can_train


def _call_function(file: UserFile, function: Callable[..., Any], arguments: tuple[Any]) -> Any:
    return function(file.model, *arguments)


def _call_method(file: UserFile, method: str, arguments: tuple[Any]) -> Any:
    return getattr(file.model, method)(*arguments)
