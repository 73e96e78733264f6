"""The `check` command."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from lockstep.app.cli.arguments import add_force, command_parser, path_ending_in
from lockstep.app.cli.models import add_model_options, input_files
from lockstep.config.overrides import absolute_path
from lockstep.errors import BadInput

if TYPE_CHECKING:
    from lockstep.check.report import Report

MAX_STEPS = 100_000
TEMPLATES = Path(__file__).parents[2] / "check" / "templates"
DESCRIPTION = "Find where a network differs from the reference, or from its port, and why."
EPILOG = """\
examples:
  --template numpy > mine.py    write a file to fill in
  mine.py                       check it against Lockstep's reference
  model.py port.py              compare a model with its port, in Keras, PyTorch or Flax
  model.keras nets.py:Net       the same for a saved Keras model, and a class or a function

The files are run as Python, so check only code that you trust.

exit status: 0 no bug; 1 a bug, or a part that can't be checked; 2 a file can't be run
"""


def main(arguments: list[str]) -> int:
    options = _parse(arguments)
    if options.template:
        print((TEMPLATES / f"in_{options.template}.py").read_text(encoding="utf-8"), end="")
        return 0

    from lockstep.check.check import Options, check
    from lockstep.check.ports.batches import InputOptions

    write_page = _page_writer(options) if options.html else None
    settings = Options(InputOptions(options.input, options.data), options.steps, options.weights)
    try:
        report = check(options.file, options.port, options.timeout, settings)
    except BadInput as error:
        if options.json:
            failure = {"verdict": "error", "findings": [], "not_checked": [str(error)]}
            print(json.dumps(failure | {"covered": []}))
        raise
    print(json.dumps(report.as_dict(), indent=1) if options.json else report)
    if options.json:
        for note in report.notes:
            print(f"note: {note}", file=sys.stderr)
    if write_page:
        write_page(report)
    return 0 if report.passed else 1


def _parse(arguments: list[str]) -> Namespace:
    parser = command_parser("check", DESCRIPTION, EPILOG)
    add = parser.add_argument
    add("file", nargs="?", type=absolute_path, metavar="FILE", help="the network to check")
    add("port", nargs="?", type=absolute_path, metavar="PORT", help="its port; fixes apply to this")
    add("--template", choices=["numpy", "keras", "torch", "flax"], help="print a file to fill in")
    add_model_options(parser)
    add("--steps", type=int, default=200, help="the training steps to compare (default: 200)")
    add("--weights", action="store_true", help="fail unless PORT holds the weights of FILE")
    add("--json", action="store_true", help="print the findings as JSON")
    text = "also write a page with the two models side by side (default name: check.html)"
    page = path_ending_in(".html", ".htm")
    add("--html", nargs="?", type=page, const="check.html", metavar="PAGE.html", help=text)
    add_force(parser)
    options = parser.parse_intermixed_args(arguments)
    if not (options.file or options.template):
        parser.error("give a FILE to check, or --template")
    if options.weights and not options.port:
        parser.error("--weights needs a PORT")
    if not 1 <= options.steps <= MAX_STEPS:
        parser.error(f"--steps must be from 1 to {MAX_STEPS:,}")
    return options


def _page_writer(options: Namespace) -> Callable[["Report"], None]:
    """Check now that the page may be written, and return the function that writes it."""
    from lockstep.check.page import render
    from lockstep.results.storage.outputs import OutputFiles

    files = input_files([file for file in (options.file, options.port) if file], options)
    outputs = OutputFiles(None, options.force, (), files)
    outputs.check(options.html, "--html")

    def write(report: "Report") -> None:
        with outputs.writing(options.html, "--html") as draft:
            draft.write_text(render(report), encoding="utf-8")
        print(f"Wrote {options.html}", file=sys.stderr)

    return write
