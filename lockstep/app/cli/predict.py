"""The `predict` command."""

import argparse
from pathlib import Path

from lockstep.app.cli.arguments import add_force, add_run, ending_in, path
from lockstep.app.program import program
from lockstep.core.text import pluralize


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)

    from lockstep.app.pipeline.predicting import code_page_for, read_for, write_predictions
    from lockstep.app.pipeline.select_run import select_run
    from lockstep.reporting.terminal import relative_path
    from lockstep.results.storage.outputs import OutputFiles
    from lockstep.tables.files.read import ReadOptions

    choice = select_run(options.run, options.results)
    table = choice.run.metadata.settings["dataset"].get("path")
    outputs = OutputFiles(
        options.results, options.force, [Path(table)] if table else [], input_files=[options.file]
    )
    outputs.check(options.out, "--out")
    model = choice.model
    print(choice, flush=True)
    given = ReadOptions(**{key: getattr(options, key) for key in ReadOptions._fields})
    given = given._replace(header=options.header and options.header == "true")
    file, features, notes = read_for(model, options.file, given)
    for note in notes:
        print(note)
    code_page = code_page_for(options.out, model, file)
    predictions = model.predictions(features)
    with outputs.writing(options.out, "--out") as draft:
        write_predictions(draft, file.frame, predictions, code_page)
    print(f"Predicted {model.target.name} for {pluralize(len(features), 'row')}.")
    print(f"Predictions: {relative_path(options.out)}")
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
