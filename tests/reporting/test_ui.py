"""The addresses that `ui` prints, in a real browser."""

from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect
from support import measures, start

from lockstep.reporting.style import style_of


@pytest.fixture
def served(command, results):
    """The server, the addresses that it prints, and the comparison that they should show."""
    command("impl=[scratch,torch] dataset=wine train.epochs=1")
    command("train.epochs=5")
    outcome = command("train.epochs=5")  # the same job again, whose first runs must not show
    command("impl=scratch train.epochs=1")
    server = start("ui", "--results", results, "--port", "0")
    try:
        addresses = dict(server.stdout.readline().strip().split(": ") for _ in range(3))
        yield server, addresses, outcome
    finally:
        server.terminate()
        _, err = server.communicate(timeout=30)
    assert (server.returncode, err) == (0, "")


def test_the_addresses_show_the_latest_comparison_without_a_click(page, served):
    server, addresses, outcome = served
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))

    page.goto(addresses["Scores"])
    expect(page.get_by_text("3 matching runs")).to_be_visible()
    for index, (impl, measured) in enumerate(measures(outcome).items()):
        row = page.locator(f".ag-row[row-index='{index}']")
        expect(row.get_by_text(f"{impl} train.epochs=5")).to_be_in_viewport()
        expect(row.locator("[col-id='tags.`verdict`']")).to_have_text("agree")
        for name in ("test_accuracy", "time_train_s", "time_compile_s", "time_import_s"):
            cell = row.locator(f"[col-id='metrics.`{name}`']")
            expect(cell).to_be_in_viewport(ratio=0.9)
            assert float(cell.inner_text()) == pytest.approx(measured[name])

    page.goto(addresses["Curves"])
    for curve in ("train_loss", "val_loss"):
        chart = page.get_by_test_id("experiment-view-compare-runs-card").filter(
            has=page.get_by_role("heading", name=curve)
        )
        for impl in measures(outcome):
            color = "rgb({}, {}, {})".format(*bytes.fromhex(style_of(impl).color[1:]))
            expect(chart.locator(f".js-line[style*='stroke: {color}']")).not_to_have_count(0)
            expect(chart.get_by_text(f"{impl} train.epochs=5")).to_have_count(1)
        expect(chart.locator(".scatterlayer")).to_be_in_viewport(ratio=0.9)

    page.goto(addresses["A later run, not compared"])
    expect(page.get_by_role("heading", name="scratch train.epochs=1")).to_be_visible()

    assert hosts - {None} == {"127.0.0.1"}
    sockets = psutil.Process(server.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
