"""The default command: train, compare and report.

The libraries take seconds to import, so each is imported only when it is first needed.
"""

import sys
from argparse import ArgumentParser
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path

from lockstep.app.cli.arguments import add_overrides, command_parser
from lockstep.app.pipeline.starting import CommandStarter
from lockstep.core.imports import fast_imports

OTHER_COMMANDS = ("bench", "check", "export", "predict", "report", "ui", "help", "version")
DESCRIPTION = "Train one network in NumPy, Keras and PyTorch, and see whether they agree."
EPILOG = """\
training examples:
  dataset=churn model=churn              train all three implementations and compare them
  impl=scratch dataset=titanic           train only the NumPy implementation
  dataset=file dataset.path=a.csv dataset.target=Churn
                                         train on your own CSV, Parquet, JSON Lines or Excel file
  experiment=strong                      use a preset that competes with gradient boosting
  experiment=wrong_gradient              see a bug that accuracy doesn't reveal
  mode=native                            use each framework's own defaults and training loop
  split.kind=cv seeds=3 baselines=true   cross-validate, and compare with scikit-learn's models
  -m optimizer=sgd,adam split.kind=cv    sweep over two optimizers; run it again to resume

other commands (each has its own --help):
  predict latest new.csv --out out.csv   predict with the latest model
  export latest --out net.keras          save that model for Keras, PyTorch or MLflow
  report                                 write an HTML report of the latest run or sweep
  ui                                     browse the runs in MLflow
  check mine.py                          find the bug in your own network
  bench                                  time each against its framework's usual loop

choices, with the default first:
  impl        all (every installed one), scratch, keras, torch, or a list: "impl=[scratch,torch]"
  dataset     titanic, churn, social_ads, pima, line, breast_cancer, wine, digits, diabetes,
              synthetic, file
  model       mlp, churn, neuron
  optimizer   adam, sgd, momentum, nesterov, adamw, rmsprop
  experiment  (no default) strong, ads_neuron, linear_neuron, titanic_two_layer, churn_sequential,
              pima_optimizers, wrong_gradient

Set other keys the same way: "model.hidden=[64,32]" model.activation=gelu model.dropout=0.2
optimizer.lr=0.01 train.epochs=20 seed=1 results=FOLDER. To see every key, use --cfg.

exit status: 0 done; 1 implementations disagree, training diverged or a job failed; 2 bad input
"""


def main(arguments: list[str]) -> int:
    try:
        options = _parser().parse_intermixed_args(arguments)
    except SystemExit as error:
        if error.code and _is_training_command(arguments):
            overrides = [word for word in arguments if word not in ("-m", "--multirun")]
            CommandStarter(overrides, sweep=overrides != arguments)  # records it as unfinished
        raise
    sys.path.append(str(Path.cwd()))  # for users' own implementations; last, so it hides nothing

    if options.cfg or not _is_training_command(arguments):
        with fast_imports():
            from lockstep.config.launch import Command

        overrides = [word for word in options.overrides if word != "job"]  # Hydra has `--cfg job`
        print(Command(overrides, options.multirun, options.config_dir).as_yaml(), end="")
        return 0
    starter = CommandStarter(options.overrides, options.multirun, options.config_dir)
    with fast_imports():
        import lockstep.config.launch  # noqa: F401  (Hydra and pydantic)

    command = starter.compose(options.overrides)

    from lockstep.reporting.tracker import Tracker
    from lockstep.training.workers.pool import WorkerPool

    tracker = Tracker(starter.record.folder)
    tracker.start()
    with closing(WorkerPool(command.results / "logs")) as workers:

        def start_workers() -> None:
            """Let the workers import their frameworks while the data loads."""
            # Their logs would create the results folder before the data has been accepted.
            if command.launcher == "basic" and command.results.is_dir():
                workers.start_for(command.configs)

        start_workers()
        with fast_imports():
            from lockstep.app.pipeline.command import run_jobs

        result = run_jobs(command, starter.record, workers, tracker, start_workers)

    from lockstep.app.pipeline.printing import print_results

    return print_results(result)


def _is_training_command(arguments: list[str]) -> bool:
    """Return False for help, --cfg or a mistyped command, which must not hide the latest model."""
    first = arguments[0] if arguments and "=" not in arguments[0] else ""
    is_another_command = get_close_matches(first.lstrip("-"), OTHER_COMMANDS, cutoff=0.75)
    return not (is_another_command or {"-h", "--help", "-c", "--cfg"}.intersection(arguments))


def _parser() -> ArgumentParser:
    parser = command_parser("", DESCRIPTION, EPILOG, allow_abbrev=False)
    add_overrides(parser)
    parser.add_argument("-c", "--cfg", action="store_true", help="print the config and exit")
    return parser
