"""The default command: train, compare and report.

The libraries take seconds to import, so each is imported only once the input has got that far.
"""

import argparse
import sys
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path

from lockstep.app.pipeline.starting import CommandStarter
from lockstep.app.program import program
from lockstep.core.imports import fast_imports

OTHER_COMMANDS = ("bench", "check", "export", "predict", "report", "ui", "help", "version")
HELP = """\
examples:
  dataset=file dataset.path=a.csv dataset.target=Churn
                                         your own table: CSV, Parquet, JSON Lines or Excel
  experiment=strong                      a network that competes with boosting, on any data set
  predict latest new.csv --out out.csv   use the model (predict --help)
  export latest --out net.keras          take it to Keras, PyTorch or MLflow (export --help)
  check mine.py                          find the bug in your own network (check --help)
  impl=scratch dataset=titanic           one implementation
  dataset=churn model=churn              all three, and a verdict
  experiment=wrong_gradient              a preset: a bug that accuracy doesn't show
  mode=native                            each framework's own defaults and usual loop
  split.kind=cv seeds=3 baselines=true   means with intervals, beside scikit-learn's models
  -m optimizer=sgd,adam split.kind=cv    a sweep: is one better? Run it again to resume it
  report                                 the latest run or sweep on one page (report --help)
  bench                                  time each framework beside its usual way (bench --help)
  ui                                     see the runs in MLflow (ui --help)

choices, with the default first:
  impl        all, scratch, keras, torch, or a list such as [scratch,torch]
  dataset     titanic, churn, social_ads, pima, line, breast_cancer, wine, digits, diabetes,
              synthetic, file
  model       mlp, churn, neuron
  optimizer   adam, sgd, momentum, nesterov, adamw, rmsprop
  experiment  (no default) strong, ads_neuron, linear_neuron, titanic_two_layer, churn_sequential,
              pima_optimizers, wrong_gradient

Other keys are set the same way: model.hidden=[64,32], model.activation=gelu, model.dropout=0.2,
optimizer.lr=0.01, train.epochs=20, seed=1, results=FOLDER. --cfg shows them all.

exit status: 0 done; 1 implementations disagree, training diverged or a job failed; 2 bad input
"""


def main(arguments: list[str]) -> int:
    try:
        options = _parser().parse_intermixed_args(arguments)
    except SystemExit as refusal:
        if refusal.code and _is_meant_to_train(arguments):
            words = [word for word in arguments if word not in ("-m", "--multirun")]
            CommandStarter(words, sweep=words != arguments)  # which records that it did not finish
        raise
    sys.path.append(str(Path.cwd()))  # for users' own implementations; last, so it hides nothing

    if options.cfg or not _is_meant_to_train(arguments):
        return _show_config(options)
    start = CommandStarter(options.overrides, options.multirun, options.config_dir)
    with fast_imports():
        import lockstep.config.launch  # noqa: F401  (Hydra and pydantic)

    command = start.checked(options.overrides)

    from lockstep.training.workers.pool import WorkerPool

    with closing(WorkerPool(command.results / "logs")) as workers:

        def warm_up() -> None:
            """The workers import their frameworks while the data loads. Their logs would create
            the results folder, so in a new one they wait until the data has been accepted."""
            if command.launcher == "basic" and command.results.is_dir():
                workers.start_for(command.configs)

        warm_up()
        with fast_imports():
            from lockstep.app.pipeline.command import run_jobs

        ending = run_jobs(command, start.record, workers, fast_imports, warm_up)

    from lockstep.app.pipeline.printing import print_results

    return print_results(ending)


def _is_meant_to_train(arguments: list[str]) -> bool:
    """A mistyped `predict` ends up here too, and must not hide the latest model."""
    first = arguments[0] if arguments and "=" not in arguments[0] else ""
    is_another_command = get_close_matches(first.lstrip("-"), OTHER_COMMANDS, cutoff=0.75)
    return not (is_another_command or {"-h", "--help", "-c", "--cfg"}.intersection(arguments))


def _show_config(options: argparse.Namespace) -> int:
    with fast_imports():
        from lockstep.config.launch import Command

    if "job" in options.overrides:  # Hydra's own flag is written `--cfg job`
        options.overrides.remove("job")
    print(Command(options.overrides, options.multirun, options.config_dir).as_yaml(), end="")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=program(),
        description="Train one network in NumPy, Keras and PyTorch, and see whether they agree.",
        epilog=HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over key=a,b")
    parser.add_argument("-c", "--cfg", action="store_true", help="show the config and stop")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, metavar="FOLDER", help="your own config files"
    )
    return parser
