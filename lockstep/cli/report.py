"""The `report` command."""

import argparse
from pathlib import Path

from lockstep.cli.arguments import add_results, ending_in
from lockstep.cli.program import program
from lockstep.errors import BadInput


def main(arguments: list[str]) -> int:
    options = _parser().parse_args(arguments)
    results = options.results
    if not (results / "commands").is_dir():
        raise BadInput(f"{results} holds no runs. Train first, or name a folder with --results.")

    from lockstep.report.page import page
    from lockstep.report.spreadsheet import spreadsheet
    from lockstep.report.subject import find_subject
    from lockstep.report.terminal import shortened
    from lockstep.storage.records import check_format
    from lockstep.summary.tables import summarise

    check_format(results)
    subject = find_subject(options.what, results)
    tables = summarise(subject.jobs)
    out = options.out or subject.command.folder / f"{subject.stem}.html"
    print(f"Of {subject.command.name}: {subject.command.line}")
    print(f"Report: {shortened(_write(out, page(subject, tables)))}")
    if options.csv:
        file = out.with_suffix(".csv") if options.csv is True else options.csv
        by_job = [table for table in tables if not table.pooled_over]
        print(f"Table: {shortened(_write(file, spreadsheet(by_job)))}")
        if means := [table for table in tables if table.pooled_over]:
            print(f"Means: {shortened(_write(file.with_suffix('.means.csv'), spreadsheet(means)))}")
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
    return parser


def _write(file: Path, text: str) -> Path:
    from lockstep.storage.records import written_whole

    try:
        with written_whole(file) as draft:
            draft.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise BadInput(f"Can't write {file}: {error.strerror}. Name another with --out.") from None
    return file
