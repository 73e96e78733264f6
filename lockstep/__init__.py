"""Train one neural network in NumPy, Keras and PyTorch, and check that they compute the same."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lockstep.app.api import run

__all__ = ["run"]


def __getattr__(name: str) -> Any:
    """Import `run` on first use, because the libraries that it needs take seconds to import."""
    if name == "run":
        from lockstep.app.api import run

        return run
    raise AttributeError(f"module 'lockstep' has no attribute {name!r}")
