"""The harness: it prepares data, has each implementation train, compares them and reports."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lockstep.app.api import run

__all__ = ["run"]


def __getattr__(name: str) -> Any:
    """`run` brings libraries that take seconds to import, so it waits until it is asked for."""
    if name == "run":
        from lockstep.app.api import run

        return run
    raise AttributeError(f"module 'lockstep' has no attribute {name!r}")
