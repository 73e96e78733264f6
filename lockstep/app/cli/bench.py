"""The `bench` command."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from lockstep.app.program import program
from lockstep.errors import BadInput
from lockstep.results.storage.folder import require_writable

STANDARD_JOBS = (
    "dataset=churn model=churn seeds=32",
    "dataset=synthetic model.hidden=[256,256] train.batch_size=256 train.epochs=20",
)
HELP = f"""\
With no job given, it times these two, which takes some two minutes for each repeat:
  {STANDARD_JOBS[0]}
  {STANDARD_JOBS[1]}

examples:
  impl=scratch                           those two, in one implementation
  dataset=digits model.hidden=[64,32]    a job of your own

exit status: 0 done; 1 implementations disagree, training diverged or one failed; 2 bad input
"""


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    if options.repeats < 1:
        raise BadInput("--repeats is at least 1.")
    sys.path.append(str(Path.cwd()))  # for users' own implementations

    from lockstep.config.launch import Command
    from lockstep.config.overrides import job_defining_overrides

    typed = [f"results={options.results}", *options.overrides]
    lines = [[]] if job_defining_overrides(typed) else [shlex.split(line) for line in STANDARD_JOBS]
    commands = [Command([*line, *typed], options.multirun, options.config_dir) for line in lines]
    for command in commands:
        if any(config.mode == "native" for config in command.configs):
            raise BadInput("bench times both modes, one beside the other. Leave out mode=native.")
        if command.is_search:
            raise BadInput("bench can't follow a search. List the values, as in -m key=a,b.")
        command.require_implementations()
        require_writable(command.results)

    from lockstep.app.bench.rounds import bench
    from lockstep.app.bench.terminal import print_speed, warn_if_busy

    jobs = [job for each in commands for job in zip(each.job_overrides, each.configs, strict=True)]
    figures = bench(jobs, options.repeats, commands[0].results)
    if options.json:
        print(json.dumps(figures, indent=1))
    else:
        print_speed(figures)
    warn_if_busy(figures)
    return int(any(job["verdict"]["kind"] == "disagree" for job in figures["jobs"]))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program()} bench",
        description="Time each implementation beside its usual way, and beside the others.",
        epilog=HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="as for training")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    parser.add_argument(
        "--results", default="results", metavar="FOLDER", help="for downloads and logs"
    )
    parser.add_argument("-m", "--multirun", action="store_true", help="time each of key=a,b")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="FOLDER", help="your own config files"
    )
    return parser
