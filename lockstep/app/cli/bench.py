"""The `bench` command."""

import argparse
import json
import sys
from pathlib import Path

from lockstep.app.cli.arguments import add_overrides, command_parser
from lockstep.errors import BadInput
from lockstep.results.storage.folder import require_writable

STANDARD_JOBS = (
    "dataset=churn model=churn seeds=32",
    "dataset=synthetic model.hidden=[256,256] train.batch_size=256 train.epochs=20",
)
HELP = f"""\
Each implementation is timed against a baseline: scikit-learn's MLP for scratch,
model.fit for keras, a DataLoader loop for torch and a jitted step in a loop for jax.
On a network that is not dense, scratch is timed against that PyTorch loop.
jax is timed from an empty cache of compiled code, and again from a warm one.

By default it times these two jobs, which takes about four minutes for each repeat:
  {STANDARD_JOBS[0]}
  {STANDARD_JOBS[1]}

examples:
  impl=scratch                           the default jobs, in one implementation
  "impl=[all,jax]"                       the default jobs, with JAX too
  dataset=digits "model.hidden=[64,32]"  your own job

exit status: 0 success; 1 implementations disagree, diverged or failed; 2 bad input
"""


def main(arguments: list[str]) -> int:
    options = _parser().parse_intermixed_args(arguments)
    if options.repeats < 1:
        raise BadInput("--repeats must be at least 1.")
    sys.path.append(str(Path.cwd()))  # for users' own implementations

    from lockstep.config.launch import Command
    from lockstep.config.overrides import job_defining_overrides
    from lockstep.config.schema import Config

    overrides = [f"results={options.results}", *options.overrides]
    lines = [""] if job_defining_overrides(overrides) else STANDARD_JOBS
    commands = [
        Command([*line.split(), *overrides], options.multirun, options.config_dir) for line in lines
    ]
    jobs: list[tuple[list[str], Config]] = []
    for command in commands:
        if any(config.mode == "native" for config in command.configs):
            raise BadInput("bench already times mode=native as the baseline. Remove mode=native.")
        if command.is_search:
            raise BadInput("bench can't run a search. List the values, as in -m key=a,b.")
        command.require_implementations()
        require_writable(command.results)
        jobs += zip(command.job_overrides, command.configs, strict=True)

    from lockstep.app.bench.measurements import measure
    from lockstep.app.bench.terminal import print_measurements, warn_if_busy

    measurements = measure(jobs, options.repeats, commands[0].results, not options.training_only)
    if options.json:
        print(json.dumps(measurements, indent=1))
    else:
        print_measurements(measurements)
    warn_if_busy(measurements)
    return int(any(case["verdict"]["kind"] == "disagree" for case in measurements["jobs"]))


def _parser() -> argparse.ArgumentParser:
    parser = command_parser(
        "bench", "Measure how fast each implementation trains.", HELP, allow_abbrev=False
    )
    add_overrides(parser)
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default: 3")
    parser.add_argument("--training-only", action="store_true", help="don't time whole commands")
    parser.add_argument("--json", action="store_true", help="print all measurements as JSON")
    parser.add_argument(
        "--results", default="results", metavar="FOLDER", help="for downloads and logs"
    )
    return parser
