"""The `predict` command."""

from argparse import ArgumentParser
from pathlib import Path

from lockstep.app.cli.arguments import (
    add_force,
    add_run,
    command_parser,
    path_ending_in,
    require_runs,
)
from lockstep.config.overrides import absolute_path
from lockstep.core.imports import fast_imports
from lockstep.core.text import pluralize


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    require_runs(options.results)

    with fast_imports():
        from lockstep.app.pipeline import predicting
        from lockstep.app.pipeline.selection import select_run
        from lockstep.reporting.terminal import relative_path
        from lockstep.results.storage.outputs import OutputFiles
        from lockstep.tables.files.read import ReadOptions

    selected = select_run(options.run, options.results)
    path = selected.run.metadata.settings["dataset"].get("path")
    training_files = [Path(path)] if path else []
    outputs = OutputFiles(
        options.results, options.force, training_files, input_files=[options.file]
    )
    outputs.check(options.out, "--out")
    model = selected.load_model()
    print(selected, flush=True)
    options.header = options.header and options.header == "true"
    read_options = ReadOptions(**{key: getattr(options, key) for key in ReadOptions._fields})
    file, features, notes = predicting.read_features(model, options.file, read_options)
    table = predicting.select_columns(file, options.columns)
    for note in notes:
        print(note)
    code_page = predicting.choose_code_page(options.out, model, file)
    predictions = model.predict_features(features)
    if options.columns:
        predictions = predicting.as_submission(predictions, model.target, options.probability)
    with outputs.writing(options.out, "--out") as draft:
        predicting.write_predictions(draft, table, predictions, code_page)
    print(f"Predicted {model.target.name} for {pluralize(len(features), 'row')}.")
    print(f"Wrote {relative_path(options.out)}")
    return 0


def _parser() -> ArgumentParser:
    parser = command_parser("predict", "Copy a table, adding predictions and class probabilities.")
    add_run(parser)
    formats = "the table: CSV, TSV, Parquet, JSON Lines or Excel, compressed or not"
    parser.add_argument("file", type=absolute_path, metavar="FILE", help=formats)
    out = path_ending_in(".csv", ".tsv", ".parquet")
    parser.add_argument("--out", type=out, required=True, help="a .csv, .tsv or .parquet to write")
    parser.add_argument(
        "--columns",
        action="extend",
        nargs="+",
        metavar="NAME",
        help="write only these columns of FILE, and the prediction under the target's name",
    )
    probability = "with --columns, write the probability instead of the class"
    parser.add_argument("--probability", action="store_true", help=probability)
    add_force(parser)
    add = parser.add_argument_group("how to read FILE (detected if not given)").add_argument
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", metavar="NAME", help="the text encoding, such as cp1252")
    add("--separator", choices=["comma", "semicolon", "tab", "pipe", "space"])
    add(
        "--skip", action="append", default=[], type=int, metavar="N", help="skip line N; repeatable"
    )
    add("--header", choices=["true", "false"], help="whether the file has column names")
    add("--decimal", choices=["point", "comma"])
    add("--dates", choices=["day_first", "month_first", "year_first"])
    missing = "also read TEXT as a missing value; repeatable"
    add("--missing", action="append", default=[], metavar="TEXT", help=missing)
    return parser
