"""The `ui` command."""

import os
from contextlib import suppress

from lockstep.app.cli.arguments import add_results, command_parser, require_runs
from lockstep.errors import warn


def main(arguments: list[str]) -> int:
    parser = command_parser(
        "ui", "Serve MLflow's UI on localhost, and print links to the latest runs."
    )
    add_results(parser)
    parser.add_argument("--port", type=int, help="default: 5000, or any free port if it is taken")
    options = parser.parse_args(arguments)
    results = options.results
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        require_runs(results)

    from lockstep.reporting.tracking.passwords import redact_address
    from lockstep.reporting.tracking.publish import Publisher
    from lockstep.reporting.tracking.server import listen, serve
    from lockstep.reporting.tracking.views import latest_pages
    from lockstep.results.storage.records import check_format
    from lockstep.results.storage.unlogged import logging_failures

    check_format(results)
    publisher = Publisher(results)
    publisher.log_pending_runs()
    with publisher.store() as store:
        pages = latest_pages(store) or {"MLflow": "/"}
    for message in logging_failures(file.parent for file in results.glob("runs/*/*/run.json")):
        warn(message)
    if store.is_server:
        _print_links(pages, redact_address(store.uri).rstrip("/"))
        return 0
    with listen(options.port) as listener, suppress(KeyboardInterrupt):
        _print_links(pages, "http://{}:{}".format(*listener.getsockname()))
        print("Press Ctrl-C to stop the server.", flush=True)
        serve(store, listener)
    return 0


def _print_links(pages: dict[str, str], server: str) -> None:
    for title, path in pages.items():
        print(f"{title}: {server}{path}")
