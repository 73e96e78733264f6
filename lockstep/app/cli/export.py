"""The `export` command."""

import argparse

from lockstep.app.cli.arguments import add_run, path
from lockstep.app.program import program
from lockstep.errors import BadInput

HELP = """\
OUT:
  NAME.keras   for keras.saving.load_model
  NAME.pt      a state dict, for torch.load
  NAME         a folder, for mlflow.pyfunc.load_model: the whole model, preprocessing included

A network takes encoded inputs. OUT.json describes the encoding and the layers.
A run of several seeds or folds gives a network for each, such as NAME.seed0.keras.
"""


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    suffix = options.out.suffix.lower()
    if suffix not in (".keras", ".pt", ".pth", ""):
        raise BadInput(f"--out ends in {suffix}. Give NAME.keras, NAME.pt, or a folder's name.")
    if options.inputs and not suffix:
        raise BadInput("--inputs is for .keras and .pt. An MLflow model encodes for itself.")

    from lockstep.app.pipeline.exporting import export_networks, export_pyfunc
    from lockstep.app.pipeline.select_run import select_run
    from lockstep.reporting.terminal import relative_path

    choice = select_run(options.run, options.results)
    model = choice.model
    print(choice, flush=True)
    if suffix:
        files = export_networks(model, options.out, options.inputs, options.results / "logs")
    else:
        files = [export_pyfunc(choice, options.out)]
    for file in files:
        print(f"Wrote {relative_path(file)}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program()} export",
        description="Save a run's model so that it loads without Lockstep. Nothing is overwritten.",
        epilog=HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_run(parser)
    parser.add_argument("--out", type=path, required=True, metavar="OUT")
    inputs = "also encode this table's rows, as OUT.npy"
    parser.add_argument("--inputs", type=path, metavar="FILE", help=inputs)
    return parser
