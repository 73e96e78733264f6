"""The `convert` command."""

from pathlib import Path

from lockstep.app.cli.arguments import add_force, command_parser, path_ending_in
from lockstep.app.cli.models import add_model_options, input_files
from lockstep.config.overrides import absolute_path
from lockstep.core.text import pluralize

DESCRIPTION = "Copy a model's trained weights into its port, if the two then predict the same."
EPILOG = """\
examples:
  model.keras port.py --out port.pt          for port.load_state_dict(torch.load("port.pt"))
  port.py model.py --out model.weights.h5    for model.load_weights("model.weights.h5")
  port.py model.py --out model.keras         for keras.saving.load_model("model.keras")
  model.py net.py --out net.msgpack          for flax.serialization.msgpack_restore(its bytes)

A model is a file with build(), FILE.py:NAME for a class or a function, or a saved Keras model.
The files are run as Python, so convert only code that you trust.

exit status: 0 written; 1 the models differ; 2 a file can't be run
"""


def main(arguments: list[str]) -> int:
    parser = command_parser("convert", DESCRIPTION, EPILOG)
    add = parser.add_argument
    add("model", type=absolute_path, metavar="MODEL", help="the model that has the weights")
    add("port", type=absolute_path, metavar="PORT", help="the model that is to get them")
    suffix = path_ending_in(".pt", ".pth", ".weights.h5", ".keras", ".msgpack")
    add("--out", type=suffix, required=True, help="the file to write")
    add_model_options(parser)
    add_force(parser)
    options = parser.parse_args(arguments)

    from lockstep.check.check import processes_for
    from lockstep.check.convert import convert
    from lockstep.check.ports.batches import InputOptions
    from lockstep.results.storage.outputs import OutputFiles

    files, inputs = [options.model, options.port], InputOptions(options.input, options.data)
    outputs = OutputFiles(None, options.force, (), input_files(files, options))
    outputs.check(options.out, "--out")
    processes = processes_for(files, options.timeout)
    with processes as running, outputs.writing(options.out, "--out") as draft:
        report, gap, count = convert(running, files, draft, inputs)
    print(report.details, end="\n\n")
    print(f"On {pluralize(count, 'example')}, the predictions differ by {gap:.2g} of the largest.")
    print(f"Wrote {options.out.name if options.out.parent == Path.cwd() else options.out}")
    return 0
