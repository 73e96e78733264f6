"""Finding out which frameworks are installed, without importing them."""

from importlib.util import find_spec

from lockstep.core.implementations import implementation_of
from lockstep.core.shell import install_command
from lockstep.core.text import join_with_and


def explain_missing_framework(target: str) -> str | None:
    """Return which libraries a dotted name needs but lacks, and how to install them, or None."""
    implementation = implementation_of(target)
    libraries = implementation.requires if implementation else []
    # A bare folder of that name, such as one that uninstalling left behind, has no origin.
    missing = [name for name in libraries if not getattr(find_spec(name), "origin", None)]
    if not missing:
        return None
    verb, pronoun = ("are", "them") if len(missing) > 1 else ("is", "it")
    return (
        f"{join_with_and(missing)} {verb} not installed. "
        f"To install {pronoun}, run: {install_command(*missing)}"
    )
