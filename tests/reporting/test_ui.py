"""The links that `ui` prints, opened in a real browser."""

from urllib.parse import urlsplit

import psutil
import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect
from support import logged_runs, measures, start

from lockstep.reporting.style import impl_style


@pytest.fixture
def served(command, results):
    """Yield the server, the links that it prints, and the comparison that they should show."""
    command("impl=[scratch,torch] dataset=wine train.epochs=1")
    command("train.epochs=5")
    outcome = command("train.epochs=5")  # the same job again, whose first runs must not show
    command("impl=scratch train.epochs=1")
    server = start("ui", "--results", results, "--port", "0")
    try:
        links = dict(server.stdout.readline().strip().split(": ") for _ in range(3))
        yield server, links, outcome
    finally:
        server.terminate()
        _, err = server.communicate(timeout=30)
    assert (server.returncode, err) == (0, "")


def test_the_links_show_the_latest_comparison(page, served, results):
    server, links, outcome = served
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    probes = []  # requests that would make the server contact an assistant's provider
    page.route("**/assistant/providers/*/*", lambda route: (probes.append(route), route.abort()))

    page.goto(links["Scores"])
    # MLflow opens its chat assistant on a browser's first visit, and has no setting to stop that.
    page.locator("[data-component-id='mlflow.assistant.chat_panel.close']").click()
    expect(page.get_by_text("3 matching runs")).to_be_visible()
    for index, (impl, measured) in enumerate(measures(outcome).items()):
        row = page.locator(f".ag-row[row-index='{index}']")
        expect(row.get_by_text(f"{impl} train.epochs=5")).to_be_in_viewport()
        expect(row.locator("[col-id='tags.`verdict`']")).to_have_text("agree")
        for name in ("test_accuracy", "time_train_s", "time_compile_s", "time_import_s"):
            cell = row.locator(f"[col-id='metrics.`{name}`']")
            expect(cell).to_be_in_viewport(ratio=0.9)
            assert float(cell.inner_text()) == pytest.approx(measured[name])

    page.goto(links["Curves"])
    for curve in ("train_loss", "val_loss"):
        chart = page.get_by_test_id("experiment-view-compare-runs-card").filter(
            has=page.get_by_role("heading", name=curve)
        )
        for impl in measures(outcome):
            color = "rgb({}, {}, {})".format(*bytes.fromhex(impl_style(impl).color[1:]))
            expect(chart.locator(f".js-line[style*='stroke: {color}']")).not_to_have_count(0)
            expect(chart.get_by_text(f"{impl} train.epochs=5")).to_have_count(1)
        expect(chart.locator(".scatterlayer")).to_be_in_viewport(ratio=0.9)

    page.goto(links["A later run, not compared"])
    expect(page.get_by_role("heading", name="scratch train.epochs=1")).to_be_visible()
    # MLflow would log an error for this preview, which the fixture would see on stderr.
    page.goto(links["A later run, not compared"] + "/artifacts/config.yaml")
    expect(page.get_by_text("train:").first).to_be_visible()

    # What a user creates through the server also stays in the results folder.
    client = MlflowClient(links["Scores"].partition("/#")[0])
    experiment = client.get_experiment(client.create_experiment("mine"))
    assert experiment.artifact_location.startswith((results / "artifacts").as_uri())
    client.create_registered_model("mine")
    assert logged_runs(results)[0].get_registered_model("mine").name == "mine"

    assert hosts - {None} == {"127.0.0.1"}
    assert not probes
    sockets = [socket for socket in psutil.net_connections() if socket.pid == server.pid]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
