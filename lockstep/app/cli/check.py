"""The `check` command."""

import json
import sys
from pathlib import Path

from lockstep.app.cli.arguments import command_parser
from lockstep.config.overrides import absolute_path
from lockstep.errors import BadInput

TEMPLATES = Path(__file__).parents[2] / "check" / "templates"
DESCRIPTION = "Find where a network differs from the reference, or from its port, and why."
EPILOG = """\
examples:
  --template numpy > mine.py    write a file to fill in
  mine.py                       check it against Lockstep's reference
  model.py port.py              compare a Keras model with its PyTorch port

The files are run as Python, so check only code that you trust.

exit status: 0 no bug; 1 a bug, or a part that can't be checked; 2 a file can't be run
"""


def main(arguments: list[str]) -> int:
    parser = command_parser("check", DESCRIPTION, EPILOG)
    add = parser.add_argument
    add("file", nargs="?", type=absolute_path, metavar="FILE", help="the network to check")
    add("port", nargs="?", type=absolute_path, metavar="PORT", help="its port; fixes apply to this")
    add("--json", action="store_true", help="print the findings as JSON")
    add("--template", choices=["numpy", "keras", "torch"], help="print a file to fill in")
    limit = "the limit for each call of your code (default: 10); a framework gets six times that"
    add("--timeout", type=float, default=10, metavar="SECONDS", help=limit)
    options = parser.parse_args(arguments)
    if options.template:
        print((TEMPLATES / f"in_{options.template}.py").read_text(encoding="utf-8"), end="")
        return 0
    if not options.file:
        parser.error("give a FILE to check, or --template")
    if not options.timeout > 0:
        parser.error("--timeout must be above 0")

    from lockstep.check.check import check

    try:
        report = check(options.file, options.port, options.timeout)
    except BadInput as error:
        if options.json:
            print(json.dumps({"verdict": "error", "findings": [], "not_checked": [str(error)]}))
        raise
    print(json.dumps(report.as_dict(), indent=1) if options.json else report)
    if options.json:
        for note in report.notes:
            print(f"note: {note}", file=sys.stderr)
    return 0 if report.passed else 1
