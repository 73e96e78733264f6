"""The command that starts this installation of Lockstep, for help and follow-up commands."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

from lockstep.core.shell import shell_command

MAIN_MODULE = "lockstep.app.cli.main"
CHECKOUT_SCRIPT = Path(__file__).parents[2] / "run.py"


def program(*arguments: str) -> str:
    """Return a command line that starts Lockstep with these arguments in the same environment."""
    # Not sys.orig_argv[0], which on macOS and Windows can be the Python outside the environment.
    python, started = _shorten(sys.executable), Path(sys.argv[0])
    main = getattr(sys.modules["__main__"], "main", None)
    if started.name == "run.py" and getattr(main, "__module__", None) == MAIN_MODULE:
        return shell_command(python, sys.argv[0], *arguments)
    folder = started.parent if started.stem == "lockstep" else sysconfig.get_path("scripts")
    if script := shutil.which("lockstep", path=os.path.abspath(folder)):  # noqa: PTH100
        return shell_command(_shorten(script), *arguments)
    if CHECKOUT_SCRIPT.is_file():
        return shell_command(python, str(CHECKOUT_SCRIPT), *arguments)
    return shell_command(python, "-m", MAIN_MODULE, *arguments)


def _shorten(executable: str) -> str:
    """Return the bare name if the PATH leads to this executable, and otherwise its path."""
    path = Path(executable)
    name = path.stem if path.suffix.lower() == ".exe" else path.name
    # Links are not followed: an environment's Python is a link to the one outside it.
    if (on_path := shutil.which(name)) and Path(on_path) == path:
        return name
    return str(path.relative_to(Path.cwd())) if Path.cwd() in path.parent.parents else executable
