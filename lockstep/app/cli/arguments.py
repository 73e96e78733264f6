"""Arguments that several commands take."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path


def path(text: str) -> Path:
    """Unlike `Path.expanduser`, this lets a name such as ~old.csv stand."""
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def ending_in(*suffixes: str) -> Callable[[str], Path]:
    """So that a slip overwrites no other kind of file."""

    def checked(text: str) -> Path:
        if not text.lower().endswith(suffixes):
            raise argparse.ArgumentTypeError(f"{text} should end in {' or '.join(suffixes)}")
        return path(text)

    return checked


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=path, default="results", metavar="FOLDER")


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        help="latest; best (of the latest sweep, by validation); an MLflow run's id; a job's key; "
        "or the folder of a run or a command",
    )
    add_results(parser)


def add_force(parser: argparse.ArgumentParser) -> None:
    replace = "replace a file that Lockstep did not write, but never the input or a training file"
    parser.add_argument("--force", action="store_true", help=replace)
