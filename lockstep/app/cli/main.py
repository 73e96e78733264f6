"""The entry point: it picks the command, and turns failures into a message and an exit status."""

import sys

from lockstep.app.cli import bench, check, convert, export, predict, report, train, ui
from lockstep.app.cli.streams import make_streams_safe
from lockstep.core.interrupts import terminate_as_interrupt
from lockstep.core.shell import install_command
from lockstep.errors import LockstepError

COMMANDS = {
    "bench": bench.main,
    "check": check.main,
    "convert": convert.main,
    "export": export.main,
    "predict": predict.main,
    "report": report.main,
    "ui": ui.main,
}
INTERRUPTED_STATUS = 130


def main(arguments: list[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    make_streams_safe()
    try:
        with terminate_as_interrupt():
            if arguments and arguments[0] in COMMANDS:
                return COMMANDS[arguments[0]](arguments[1:])
            return train.main(arguments)
    except (LockstepError, OSError) as error:  # the latter for a full disk, for example
        print(f"error: {error}", file=sys.stderr)
        return error.status if isinstance(error, LockstepError) else 1
    except ModuleNotFoundError as error:  # after `pip install --no-deps`
        advice = f"In Lockstep's source folder, run: {install_command('.')}"
        print(f"error: This command needs the module {error.name}. {advice}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Finished runs are kept. A sweep resumes if run again.", file=sys.stderr)
        return INTERRUPTED_STATUS


if __name__ == "__main__":
    raise SystemExit(main())
