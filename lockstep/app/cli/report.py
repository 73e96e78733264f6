"""The `report` command."""

import argparse
from pathlib import Path
from typing import NamedTuple

from lockstep.app.cli.arguments import add_force, add_results, ending_in
from lockstep.app.program import program
from lockstep.errors import BadInput


class File(NamedTuple):
    title: str
    path: Path
    option: str  # with which the user can name another
    text: str


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    results = options.results
    if not (results / "commands").is_dir():
        raise BadInput(f"{results} holds no runs. Train first, or name a folder with --results.")

    from lockstep.app.pipeline.select_jobs import select_jobs
    from lockstep.reporting.page import render_report
    from lockstep.reporting.spreadsheet import rankings_to_csv
    from lockstep.reporting.terminal import relative_path
    from lockstep.results.storage.outputs import OutputFiles
    from lockstep.results.storage.records import check_format
    from lockstep.results.summary.ranking import rank_jobs

    check_format(results)
    subject = select_jobs(options.what, results)
    tables = rank_jobs(subject.jobs)
    usual = subject.command.folder / f"{subject.stem}.html"
    out = options.out or usual
    files = [File("Report", out, "--out", render_report(subject, tables))]
    if options.csv:
        csv = out.with_suffix(".csv") if options.csv is True else options.csv
        by_job = [table for table in tables if not table.pooled_over]
        files.append(File("Table", csv, "--csv", rankings_to_csv(by_job)))
        if means := [table for table in tables if table.pooled_over]:
            files.append(
                File("Means", csv.with_suffix(".means.csv"), "--csv", rankings_to_csv(means))
            )

    trained_on = {job.config["dataset"].get("path") for job in subject.jobs}
    outputs = OutputFiles(
        results,
        options.force,
        training_files=[Path(path) for path in trained_on if path],
        default_paths=[usual.with_suffix(end) for end in (".html", ".csv", ".means.csv")],
    )
    for file in files:
        outputs.check(file.path, file.option)
    print(f"Of {subject.command.name}: {subject.command.line}")
    for file in files:
        with outputs.writing(file.path, file.option) as draft:
            draft.write_text(file.text, encoding="utf-8", newline="")
        print(f"{file.title}: {relative_path(file.path)}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=f"{program()} report",
        description="Write one HTML file, which needs no network, for a run or a sweep.",
    )
    parser.add_argument(
        "what",
        nargs="?",
        default="latest",
        metavar="WHAT",
        help="latest (the default), a folder's name in RESULTS/commands, a job's key, "
        "or an MLflow run's id",
    )
    add_results(parser)
    parser.add_argument(
        "--out", type=ending_in(".html"), metavar="FILE", help="default: in the command's folder"
    )
    parser.add_argument(
        "--csv",
        nargs="?",
        const=True,
        type=ending_in(".csv"),
        metavar="FILE",
        help="write the table too; by default, beside the report",
    )
    add_force(parser)
    return parser
