"""The `report` command."""

from argparse import ArgumentParser
from pathlib import Path

from lockstep.app.cli.arguments import (
    add_force,
    add_results,
    command_parser,
    path_ending_in,
    require_runs,
)


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    require_runs(options.results)

    from lockstep.app.pipeline.selection import select_jobs
    from lockstep.reporting.page import render_report
    from lockstep.reporting.spreadsheet import rankings_to_csv
    from lockstep.reporting.terminal import relative_path
    from lockstep.results.storage.outputs import OutputFiles
    from lockstep.results.summary.ranking import rank_jobs

    selection = select_jobs(options.what, options.results)
    rankings = rank_jobs(selection.jobs)
    default_path = selection.command.folder / f"{selection.stem}.html"
    out = options.out or default_path
    files = [("Report", out, "--out", render_report(selection, rankings))]
    if options.csv:
        csv = out.with_suffix(".csv") if options.csv is True else options.csv
        by_job = [ranking for ranking in rankings if not ranking.pooled_over]
        files.append(("Table", csv, "--csv", rankings_to_csv(by_job)))
        if means := [ranking for ranking in rankings if ranking.pooled_over]:
            files.append(("Means", csv.with_suffix(".means.csv"), "--csv", rankings_to_csv(means)))

    data_paths = {job.dataset.path for job in selection.jobs}
    outputs = OutputFiles(
        options.results,
        options.force,
        training_files=[Path(path) for path in data_paths if path],
        default_paths=[default_path.with_suffix(end) for end in (".html", ".csv", ".means.csv")],
    )
    for _, path, option, _ in files:
        outputs.check(path, option)
    print(f"Using the command {selection.command.name}: {selection.command.line}")
    for title, path, option, text in files:
        with outputs.writing(path, option) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
        print(f"{title}: {relative_path(path)}")
    return 0


def _parser() -> ArgumentParser:
    parser = command_parser("report", "Write a run or a sweep as one HTML file that works offline.")
    what = "latest (the default), a folder name in results/commands, a job key or an MLflow run ID"
    parser.add_argument("what", nargs="?", default="latest", metavar="WHAT", help=what)
    add_results(parser)
    out = "the HTML file to write (default: in the command's folder)"
    parser.add_argument("--out", type=path_ending_in(".html"), metavar="FILE", help=out)
    csv, text = path_ending_in(".csv"), "also write the scores as CSV (default: next to the report)"
    parser.add_argument("--csv", nargs="?", const=True, type=csv, metavar="FILE", help=text)
    add_force(parser)
    return parser
