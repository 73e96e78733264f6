"""JAX's compilation cache, which keeps compiled code from one command to the next.

An entry's key covers the program, the version of XLA, its flags and the processor's features, so
different machines can share the folder. JAX locks it, and compiles afresh whatever it can't read.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jax
import platformdirs

# JAX's own variable for each setting wins.
SETTINGS = {"jax_persistent_cache_min_compile_time_secs": 0}  # by default only slow ones are kept
OWN_FOLDER_SETTINGS = {
    "jax_compilation_cache_max_size": 2**26,  # bytes. The longest unused entries make room
    # XLA's further caches have no such limit, and would put the folder's path into every key.
    "jax_persistent_cache_enable_xla_caches": "none",
}
ERROR = "persistent compilation cache entry"  # in JAX's warnings that it can't read or write one


def own_folder() -> Path:
    return platformdirs.user_cache_path("lockstep") / "jax"


def enable() -> None:
    """Keep all compiled code: in the folder that JAX has been given, or else in Lockstep's."""
    settings: dict[str, object] = dict(SETTINGS)
    has_no_folder = jax.config.values["jax_compilation_cache_dir"] is None
    if jax.config.values["jax_enable_compilation_cache"] and has_no_folder and _make_private():
        settings |= OWN_FOLDER_SETTINGS | {"jax_compilation_cache_dir": str(own_folder())}
    for name, value in settings.items():
        if name.upper() not in os.environ:
            jax.config.update(name, value)


@contextmanager
def emptied_if_damaged() -> Iterator[None]:
    """Empty Lockstep's folder if JAX fails to use it inside this block.

    JAX never replaces a damaged entry, and stores no more once a killed process left half of one.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    is_own = jax.config.values["jax_compilation_cache_dir"] == str(own_folder())
    if is_own and any(ERROR in str(warning.message) for warning in caught):
        with suppress(OSError):
            for file in own_folder().glob("jit_*"):
                file.unlink(missing_ok=True)


def _make_private() -> bool:
    """Create Lockstep's folder, and return whether this user, and nobody else, can write to it.

    Whoever can write to it can have their code run.
    """
    try:
        own_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        status = own_folder().stat()
    except OSError:
        return False
    is_private = os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return is_private and os.access(own_folder(), os.W_OK)
