"""The parser and the arguments that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lockstep.app.program import program
from lockstep.config.overrides import absolute_path
from lockstep.errors import BadInput
from lockstep.results.storage.records import check_format


def command_parser(name: str, description: str, epilog: str = "", **options: Any) -> ArgumentParser:
    """Return a parser for the named command. Its help keeps the line breaks of both texts."""
    options |= {"description": description, "formatter_class": RawDescriptionHelpFormatter}
    return ArgumentParser(f"{program()} {name}".strip(), epilog=epilog, **options)


def path_ending_in(*suffixes: str) -> Callable[[str], Path]:
    """Return an argument type that refuses other suffixes, so a typo overwrites no other file."""

    def parse(text: str) -> Path:
        if not text.lower().endswith(suffixes):
            raise ArgumentTypeError(f"{text} should end in {' or '.join(suffixes)}")
        return absolute_path(text)

    return parse


def add_results(parser: ArgumentParser) -> None:
    text = "the results folder (default: results)"
    parser.add_argument(
        "--results", type=absolute_path, default="results", metavar="FOLDER", help=text
    )


def add_run(parser: ArgumentParser) -> None:
    text = (
        "the run to use: latest, best (the best validation score of the latest sweep), "
        "an MLflow run ID, a job key, or the folder name of a run or a command"
    )
    parser.add_argument("run", metavar="RUN", help=text)
    add_results(parser)


def add_overrides(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="key=value", help="settings, in Hydra's override syntax")
    add("-m", "--multirun", action="store_true", help="sweep: train once for each value of key=a,b")
    add("-cd", "--config-dir", type=Path, metavar="FOLDER", help="a folder of your config files")


def add_primary_config(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "the config file to start from (default: config)"
    add("-cn", "--config-name", metavar="NAME", help=text)
    text = "a folder of config files that take the place of Lockstep's own"
    add("-cp", "--config-path", metavar="FOLDER", help=text)


def add_force(parser: ArgumentParser) -> None:
    text = "overwrite a file that Lockstep did not write (never the input or a training file)"
    parser.add_argument("--force", action="store_true", help=text)


def require_runs(results: Path) -> None:
    """Raise `BadInput` unless this is a readable results folder in which something was run."""
    if not any((results / name).is_dir() for name in ("commands", "runs")):
        raise BadInput(f"{results} holds no runs. Train first, or name a folder with --results.")
    check_format(results)
