"""How the user started Lockstep, for help and for commands that they can copy."""

import shlex
import sys
from pathlib import Path


def program() -> str:
    if Path(sys.argv[0]).name != "run.py":
        return "lockstep"
    # As typed, since a bare `python` may not be the one that has Lockstep's libraries.
    return shlex.join([sys.orig_argv[0], sys.argv[0]])
