"""The entry point: picks the command, and turns failures into a message and an exit status."""

import io
import sys

from lockstep.app.cli import bench, check, export, predict, report, train, ui
from lockstep.core.interrupts import terminate_as_interrupt
from lockstep.errors import LockstepError

COMMANDS = {
    "bench": bench.main,
    "check": check.main,
    "export": export.main,
    "predict": predict.main,
    "report": report.main,
    "ui": ui.main,
}
INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with terminate_as_interrupt():
            if arguments and arguments[0] in COMMANDS:
                return COMMANDS[arguments[0]](arguments[1:])
            return train.main(arguments)
    except LockstepError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.status
    except OSError as error:  # such as a full disk
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished runs are kept, and a sweep goes on if run again.",
            file=sys.stderr,
        )
        return INTERRUPTED
