"""The `predict` command."""

import argparse
from pathlib import Path

from lockstep.cli.arguments import add_force, add_run, ending_in, path
from lockstep.cli.program import program
from lockstep.errors import counted


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)

    from lockstep.files.read import Options
    from lockstep.pipeline.choosing import choose
    from lockstep.pipeline.predicting import code_page_for, read_for, write_predictions
    from lockstep.report.terminal import shortened
    from lockstep.storage.outputs import Outputs

    choice = choose(options.run, options.results)
    table = choice.run.attempt.settings["dataset"].get("path")
    outputs = Outputs(
        options.results, options.force, [Path(table)] if table else [], input_files=[options.file]
    )
    outputs.check(options.out, "--out")
    model = choice.model
    print(choice, flush=True)
    given = Options(**{key: getattr(options, key) for key in Options._fields})
    given = given._replace(header=options.header and options.header == "true")
    file, features, notes = read_for(model, options.file, given)
    for note in notes:
        print(note)
    code_page = code_page_for(options.out, model, file)
    predictions = model.predictions(features)
    with outputs.writing(options.out, "--out") as draft:
        write_predictions(draft, file.frame, predictions, code_page)
    print(f"Predicted {model.target.name} for {counted(len(features), 'row')}.")
    print(f"Predictions: {shortened(options.out)}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program()} predict",
        description="Write a table's rows again, each with its prediction and probabilities.",
    )
    add_run(parser)
    formats = "CSV, TSV, Parquet, JSON Lines or a workbook; it may be compressed"
    parser.add_argument("file", type=path, metavar="FILE", help=formats)
    out = ending_in(".csv", ".tsv", ".parquet")
    parser.add_argument("--out", type=out, required=True, help=".csv, .tsv or .parquet")
    add_force(parser)
    reading = parser.add_argument_group("what is otherwise inferred about FILE")
    reading.add_argument("--sheet", metavar="NAME")
    reading.add_argument("--encoding", metavar="NAME")
    reading.add_argument("--separator", choices=["comma", "semicolon", "tab", "pipe", "space"])
    lines = "a line to pass over; may be repeated"
    reading.add_argument("--skip", action="append", default=[], type=int, metavar="N", help=lines)
    reading.add_argument("--header", choices=["true", "false"])
    reading.add_argument("--decimal", choices=["point", "comma"])
    reading.add_argument("--dates", choices=["day_first", "month_first", "year_first"])
    more = "a marker for missing values, beyond those of the training; may be repeated"
    reading.add_argument("--missing", action="append", default=[], metavar="TEXT", help=more)
    return parser
