"""The `check` command."""

import argparse
import json
import sys
from pathlib import Path

from lockstep.app.cli.arguments import path
from lockstep.app.program import program
from lockstep.errors import BadInput

TEMPLATES = Path(__file__).parents[2] / "check" / "templates"
HELP = """\
examples:
  --template numpy > mine.py    a file to fill in
  mine.py                       is it right? If not, why?
  model.py port.py              what differs between a Keras model and its PyTorch port?

The files are run as Python, so check only code that you would run.

exit status: 0 no bug; 1 a bug, or a part that can't be checked; 2 a file can't be run
"""


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.template:
        print((TEMPLATES / f"in_{options.template}.py").read_text(encoding="utf-8"), end="")
        return 0
    if not options.file:
        parser.error("name a FILE, or a --template")
    if not options.timeout > 0:
        parser.error("--timeout is above 0")

    from lockstep.check.check import check

    try:
        report = check(options.file, options.port, options.timeout)
    except BadInput as error:
        if options.json:
            print(json.dumps({"verdict": "error", "findings": [], "not_checked": [str(error)]}))
        raise
    print(json.dumps(report.as_dict(), indent=1) if options.json else report)
    for note in report.notes if options.json else []:
        print(f"note: {note}", file=sys.stderr)
    return 0 if report.passed else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program()} check",
        description="Find where a network differs from the reference, or from its port, and why.",
        epilog=HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file", nargs="?", type=path, metavar="FILE")
    parser.add_argument(
        "port", nargs="?", type=path, metavar="PORT", help="the one that fixes change"
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    parser.add_argument("--template", choices=["numpy", "keras", "torch"])
    limit = "for each call of your code (10), or six times that with a framework"
    parser.add_argument("--timeout", type=float, default=10, metavar="SECONDS", help=limit)
    return parser
