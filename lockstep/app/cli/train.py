"""The default command: train, compare and report.

The libraries take seconds to import, so each is imported only when it is first needed.
"""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing, redirect_stderr, suppress
from difflib import get_close_matches
from io import StringIO
from pathlib import Path

from lockstep.app.cli.arguments import add_overrides, add_primary_config, command_parser
from lockstep.app.pipeline.starting import CommandStarter
from lockstep.app.program import program
from lockstep.config.files import ConfigFiles
from lockstep.core.imports import fast_imports
from lockstep.errors import BadInput

OTHER_COMMANDS = (
    "bench",
    "check",
    "convert",
    "export",
    "predict",
    "report",
    "ui",
    "help",
    "version",
)
CONFIG_PARTS = ("job", "hydra", "all")
INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
OPTIONS_WITH_OPTIONAL_VALUE = ("-c", "--cfg", "-i", "--info")
PRINTING_OPTIONS = {"-h", "--help", "--hydra-help", "-sc", "--shell-completion", "--resolve"}
PRINTING_OPTIONS |= {"-p", "--package", *OPTIONS_WITH_OPTIONAL_VALUE}
SHELLS = ("bash", "fish", "zsh")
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
  -m "optimizer=glob(*)" figures=all     sweep over every optimizer, and draw every job's figures
  "name=first try" +tags.team=vision     label the runs in MLflow

other commands (each has its own --help):
  predict latest new.csv --out out.csv   predict with the latest model
  export latest --out net.keras          save that model for Keras, PyTorch or MLflow
  report                                 write an HTML report of the latest run or sweep
  ui                                     browse the runs in MLflow
  check mine.py                          find the bug in your own network, or in a port
  convert model.keras port.py --out p.pt copy trained weights into a port
  bench                                  time each against its framework's usual loop

choices, with the default first:
  impl        all (the next three), scratch, keras, torch, jax, or a list: "impl=[all,jax]"
  device      cpu, cuda (for torch and jax), or both in one verdict: "device=[cpu,cuda]"
  dataset     titanic, churn, social_ads, pima, line, breast_cancer, wine, digits, diabetes,
              mnist, banking77, synthetic, file
  model       mlp, churn, neuron; for images cnn, resnet; for text lstm, gru, transformer
  optimizer   adam, sgd, momentum, nesterov, adamw, rmsprop
  experiment  (no default) strong, ads_neuron, linear_neuron, titanic_two_layer, churn_sequential,
              pima_optimizers, wrong_gradient, mnist_cnn, banking_lstm, banking_transformer,
              wrong_pooling

Set other keys the same way: "model.hidden=[64,32]" model.activation=gelu model.dropout=0.2
optimizer.lr=0.01 train.epochs=20 seed=1 results=FOLDER. To see every key, use --cfg.

exit status: 0 done; 1 implementations disagree, training diverged or a job failed; 2 bad input
"""


def main(arguments: list[str]) -> int:
    try:
        options = _parse(arguments)
    except SystemExit as error:
        if error.code and _is_training_command(arguments):
            overrides = [word for word in arguments if word not in ("-m", "--multirun")]
            CommandStarter(overrides, sweep=overrides != arguments)  # records it as unfinished
        raise
    sys.path.append(str(Path.cwd()))  # for users' own implementations; last, so it hides nothing

    if options.cfg or options.info or not _is_training_command(arguments):
        with fast_imports():
            import lockstep.config.launch

        _print_information(options)
        return 0
    starter = CommandStarter(options.overrides, options.multirun, *_config_files(options))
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
            import sklearn.model_selection  # noqa: F401  (splitting would import it more slowly)

            from lockstep.app.pipeline.command import run_jobs

        result = run_jobs(command, starter.record, workers, tracker, start_workers)

    from lockstep.app.pipeline.printing import print_results

    return print_results(result)


def _is_training_command(arguments: list[str]) -> bool:
    """Return False for help, --cfg or a mistyped command, which must not hide the latest model."""
    first = arguments[0] if arguments and "=" not in arguments[0] else ""
    is_another_command = get_close_matches(first.lstrip("-"), OTHER_COMMANDS, cutoff=0.75)
    names = {word.partition("=")[0] for word in arguments}
    return not (is_another_command or PRINTING_OPTIONS & names)


def _print_information(options: Namespace) -> None:
    """Carry out a command that trains nothing."""
    from lockstep.config import showing
    from lockstep.config.launch import Command

    typed, sweep, files = options.overrides, options.multirun, _config_files(options)
    if options.hydra_help:
        showing.print_hydra_help(typed, files, _parser())
    elif options.shell_completion:
        _complete(typed)
    elif options.info:
        showing.print_info(typed, sweep, files, options.info)
    elif options.cfg in CONFIG_PARTS or options.package:
        part = options.cfg if options.cfg in CONFIG_PARTS else "job"
        showing.print_config(typed, sweep, files, part, options.package, options.resolve)
    else:
        print(Command(typed, sweep, *files).as_yaml(), end="")


def _complete(request: list[str]) -> None:
    """Install or uninstall tab completion, or answer the shell's query about $COMP_LINE."""
    from lockstep.config.completion import print_completions, print_script

    action, _, shell = " ".join(request).partition("=")
    if action not in ("install", "uninstall", "query") or shell not in SHELLS:
        raise BadInput(
            f"Give -sc install=SHELL or -sc uninstall=SHELL. The shells are {', '.join(SHELLS)}."
        )
    if action != "query":
        print_script(action, shell)
        return
    line = os.environ.get("COMP_LINE", "")
    if not (words := line.split()):
        raise BadInput("-sc query is for the shell, which sets COMP_LINE. Use -sc install=SHELL.")
    words = words[2:] if Path(words[0]).name.startswith("python") else words[1:]
    is_new_word = line.endswith(" ") or not words
    # A line that can't be read has no completions, and a message would garble the prompt.
    with suppress(BadInput, SystemExit), redirect_stderr(StringIO()):
        typed = _parse([word for word in words if word not in ("-h", "--help")])
        if is_new_word or typed.overrides[-1:] == words[-1:]:
            overrides = [*typed.overrides, ""] if is_new_word else typed.overrides
            print_completions(shell, overrides, typed.multirun, _config_files(typed))


def _config_files(options: Namespace) -> ConfigFiles:
    return ConfigFiles(options.config_dir, options.config_name, options.config_path)


def _parse(arguments: list[str]) -> Namespace:
    """Parse the arguments. In `--cfg seed=1`, the override is not the option's value."""
    words: list[str] = []
    bare_options: list[str] = []
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        is_override_next = "=" in following or following.startswith("~")
        is_bare = word in OPTIONS_WITH_OPTIONAL_VALUE and is_override_next
        (bare_options if is_bare else words).append(word)
    parser = _parser()
    options = parser.parse_intermixed_args([*words, *bare_options])
    if (options.resolve or options.package) and not options.cfg:
        parser.error("--resolve and --package change what --cfg prints. Add --cfg job.")
    return options


def _parser() -> ArgumentParser:
    parser = command_parser("", DESCRIPTION, EPILOG, allow_abbrev=False)
    add_overrides(parser)
    add_primary_config(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    text = "print each job's validated config, or the given part as Hydra composes it"
    add("-c", "--cfg", nargs="?", const=True, choices=CONFIG_PARTS, help=text)
    text = f"print how Hydra composes the config: {', '.join(INFO_TOPICS)}"
    add("-i", "--info", nargs="?", const="all", choices=INFO_TOPICS, metavar="TOPIC", help=text)
    text = f'set up tab completion, as in: eval "$({program()} -sc install=bash)"'
    add("-sc", "--shell-completion", action="store_true", help=text.replace("%", "%%"))
    add("--hydra-help", action="store_true", help="print Hydra's help and its config groups")
    add = parser.add_argument
    add("-p", "--package", metavar="KEY", help="with --cfg, print only this part of the config")
    add("--resolve", action="store_true", help="with --cfg, replace each ${...} with its value")
    return parser
