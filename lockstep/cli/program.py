"""How the user started Lockstep, for help and for commands that they can copy."""

import shlex
import sys


def program() -> str:
    if not sys.argv[0].endswith(".py"):
        return "lockstep"
    # As typed, since a bare `python` may not be the one that has Lockstep's libraries.
    return shlex.join([sys.orig_argv[0], sys.argv[0]])
