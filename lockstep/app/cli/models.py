"""The arguments that `check` and `convert` share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from lockstep.config.overrides import absolute_path


def add_model_options(parser: ArgumentParser) -> None:
    inputs = parser.add_mutually_exclusive_group()
    text = "the shape of one example for the first model, if it doesn't say, such as 3,32,32"
    inputs.add_argument("--input", type=_shape, metavar="SHAPE", help=text)
    text = "real inputs x for the first model, and targets y if there are any"
    inputs.add_argument("--data", type=absolute_path, metavar="FILE.npz", help=text)
    text = "the limit for each call of your code (default: 10); a framework gets six times that"
    parser.add_argument("--timeout", type=_seconds, default=10.0, metavar="SECONDS", help=text)


def input_files(files: list[Path], options: Namespace) -> list[Path]:
    """Return the files that a command reads, which it must never overwrite."""
    from lockstep.check.process.user_file import Source

    return [Source.parse(file).path for file in files] + ([options.data] if options.data else [])


def _shape(text: str) -> tuple[int, ...]:
    lengths = re.split(r"\s*[,x]\s*", text.strip("()[], "))
    if not all(length.isdecimal() and int(length) for length in lengths):
        raise ArgumentTypeError(f"{text} should be positive whole numbers, such as 3,32,32")
    return tuple(map(int, lengths))


def _seconds(text: str) -> float:
    try:
        if 0 < (seconds := float(text)) < 1e6:
            return seconds
    except ValueError:
        pass
    raise ArgumentTypeError("must be above 0, and below a million")
