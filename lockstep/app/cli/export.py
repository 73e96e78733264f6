"""The `export` command."""

from lockstep.app.cli.arguments import add_run, command_parser, require_runs
from lockstep.config.frameworks import explain_missing_framework
from lockstep.config.overrides import absolute_path
from lockstep.core.implementations import implementations
from lockstep.errors import BadInput

DESCRIPTION = "Save a run's model so that it loads without Lockstep. No file is overwritten."
EPILOG = """\
formats of OUT:
  NAME.keras    a Keras model, for keras.saving.load_model
  NAME.pt       a PyTorch state dict, for torch.load
  NAME.msgpack  the variables of a Flax module, for flax.serialization.msgpack_restore
  NAME          an MLflow model folder with the preprocessing, for mlflow.pyfunc.load_model

A framework's network takes preprocessed inputs. OUT.json describes them and the layers.
A .msgpack file comes with NAME_msgpack.py, whose load(FILE) builds and loads the network.
A .pt file comes with NAME_pt.py likewise, unless the network is dense.
A run with several seeds or folds gives one file for each, such as NAME.seed0.keras.
"""


def main(arguments: list[str]) -> int:
    parser = command_parser("export", DESCRIPTION, EPILOG)
    add_run(parser)
    parser.add_argument("--out", type=absolute_path, required=True, help="see the formats below")
    inputs = "also preprocess this table and save it as OUT.npy"
    parser.add_argument("--inputs", type=absolute_path, metavar="FILE", help=inputs)
    options = parser.parse_args(arguments)
    out, frameworks = options.out, [f for f in implementations().values() if f.export_suffixes]
    framework = next((f for f in frameworks if out.suffix.lower() in f.export_suffixes), None)
    if out.suffix and not framework:
        names = ", ".join(f"NAME{each.export_suffixes[0]}" for each in frameworks)
        raise BadInput(f"Can't export to {out.suffix}. Give {names} or a folder name.")
    if options.inputs and not framework:
        raise BadInput("Leave out --inputs: an MLflow model does its own preprocessing.")
    if framework and (reason := explain_missing_framework(framework.package)):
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
