"""The `export` command."""

from lockstep.app.cli.arguments import add_run, command_parser, require_runs
from lockstep.config.frameworks import explain_missing_framework
from lockstep.config.overrides import absolute_path
from lockstep.errors import BadInput

FRAMEWORKS = {".keras": "keras", ".pt": "torch", ".pth": "torch"}
DESCRIPTION = "Save a run's model so that it loads without Lockstep. No file is overwritten."
EPILOG = """\
formats of OUT:
  NAME.keras   a Keras model, for keras.saving.load_model
  NAME.pt      a PyTorch state dict, for torch.load
  NAME         an MLflow model folder that includes the preprocessing, for mlflow.pyfunc.load_model

A .keras or .pt network takes preprocessed inputs. OUT.json describes them and the layers.
Unless it is dense, a .pt network comes with NAME_pt.py, whose load(FILE) builds and loads it.
A run with several seeds or folds gives one file for each, such as NAME.seed0.keras.
"""


def main(arguments: list[str]) -> int:
    parser = command_parser("export", DESCRIPTION, EPILOG)
    add_run(parser)
    parser.add_argument("--out", type=absolute_path, required=True, help="see the formats below")
    inputs = "also preprocess this table and save it as OUT.npy"
    parser.add_argument("--inputs", type=absolute_path, metavar="FILE", help=inputs)
    options = parser.parse_args(arguments)
    out, framework = options.out, FRAMEWORKS.get(options.out.suffix.lower())
    if out.suffix and not framework:
        raise BadInput(f"Can't export to {out.suffix}. Give NAME.keras, NAME.pt or a folder name.")
    if options.inputs and not framework:
        raise BadInput("Leave out --inputs: an MLflow model does its own preprocessing.")
    if framework and (reason := explain_missing_framework(f"{framework}_impl")):
        raise BadInput(f"Can't export to {out.suffix}: {reason}")
    require_runs(options.results)

    from lockstep.app.pipeline.exporting import export_networks, export_pyfunc
    from lockstep.app.pipeline.selection import select_run
    from lockstep.reporting.terminal import relative_path

    selected = select_run(options.run, options.results)
    model = selected.load_model()
    print(selected, flush=True)
    if framework:
        files = export_networks(model, framework, out, options.inputs, options.results / "logs")
    else:
        files = [export_pyfunc(selected, out)]
    for file in files:
        print(f"Wrote {relative_path(file)}")
    return 0
