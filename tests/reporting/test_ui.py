"""The links that `ui` prints, opened in a real browser."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect
from servers import Server
from support import SLOW, WITH_FAULTS, logged_runs, measures, start, wait_for

from lockstep.reporting.style import impl_style


@contextmanager
def serving(results, pages):
    """Yield the process of `ui`, and the first links that it prints, by title."""
    server = start("ui", "--results", results, "--port", "0")
    try:
        yield server, dict(server.stdout.readline().strip().split(": ") for _ in range(pages))
    finally:
        server.terminate()
        _, err = server.communicate(timeout=30)
    assert (server.returncode, err) == (0, "")


@pytest.fixture
def served(command, results):
    """Yield the server, the links that it prints, and the comparison that they should show."""
    command("impl=[scratch,torch] dataset=wine train.epochs=1")
    command("train.epochs=5")
    outcome = command("train.epochs=5")  # the same job again, whose first runs must not show
    command("impl=scratch train.epochs=1")
    with serving(results, pages=3) as (server, links):
        yield server, links, outcome


def close_assistant(page):
    """MLflow opens its chat assistant on a browser's first visit, with no setting to stop that."""
    page.locator("[data-component-id='mlflow.assistant.chat_panel.close']").click()


def test_the_links_show_the_latest_comparison(page, served, results):
    server, links, outcome = served
    hosts = set()
    page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    probes = []  # requests that would make the server contact an assistant's provider
    page.route("**/assistant/providers/*/*", lambda route: (probes.append(route), route.abort()))

    page.goto(links["Scores"])
    close_assistant(page)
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
    sockets = [each for each in psutil.net_connections() if each.pid == server.pid]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}


@pytest.mark.usefixtures("no_drawing")
@pytest.mark.long
def test_the_links_show_a_whole_sweep_with_the_keys_that_varied(page, command, results):
    command("impl=scratch train.epochs=1")
    command("-m impl=scratch,keras,torch optimizer=sgd,adam train.epochs=2")
    with serving(results, pages=2) as (_, links):
        page.goto(links["Scores"])
        close_assistant(page)
        expect(page.get_by_text("6 matching runs")).to_be_visible()
        columns = ("params.`impl`", "params.`optimizer.name`", "tags.`verdict`")
        shown = set()
        for index in range(6):
            cells = [page.locator(f".ag-row[row-index='{index}'] [col-id='{c}']") for c in columns]
            expect(cells[-1]).to_be_in_viewport()
            shown.add(tuple(cell.inner_text() for cell in cells))
    impls = ("scratch", "keras", "torch")
    assert shown == {(impl, name, "agree") for impl in impls for name in ("sgd", "adam")}


@pytest.mark.usefixtures("no_drawing")
@pytest.mark.long
def test_a_curve_grows_while_its_run_trains(page, command, results):
    def last_epoch_drawn():
        chart = page.get_by_test_id("experiment-view-compare-runs-card").filter(
            has=page.get_by_role("heading", name="train_loss")
        )
        expect(chart.locator(".js-line")).not_to_have_count(0)
        return chart.locator(".js-plotly-plot").evaluate("plot => plot.data[0].x.at(-1)")

    def is_running():
        run = logged_runs(results)[1][-1]
        return run.info.status == "RUNNING" and "train_loss" in run.data.metrics

    command("impl=scratch train.epochs=1")
    arguments = (*SLOW.split(), "train.epochs=100000", "train.patience=100000")
    training = start(*arguments, f"results={results}", env=os.environ | WITH_FAULTS)
    try:
        wait_for(is_running, seconds=100, pause=0.5)
        with serving(results, pages=2) as (_, links):
            page.clock.install()
            page.goto(links["Curves"])
            first = last_epoch_drawn()

            def has_grown():
                page.clock.fast_forward(30_000)  # the page asks for new points this often
                return last_epoch_drawn() > first

            wait_for(has_grown, seconds=60, pause=1)
        assert (training.poll(), is_running()) == (None, True)
    finally:
        training.terminate()
        training.communicate(timeout=60)


@pytest.mark.usefixtures("no_drawing")
@pytest.mark.long
def test_plain_mlflow_ui_shows_the_data_set_the_source_and_the_model(page, command, results):
    command("impl=scratch train.epochs=1 mlflow_experiment=team/first")
    [run] = logged_runs(results)[1]
    server = Server(results.parent, "ui --backend-store-uri sqlite:///results/mlflow.db")
    server.start()
    try:
        runs = f"http://127.0.0.1:{server.port}/#/experiments/{run.info.experiment_id}/runs"
        page.set_viewport_size({"width": 2200, "height": 800})
        page.goto(f"{runs}?workflowType=machine_learning")
        row = page.locator(".ag-center-cols-container .ag-row[row-index='0']")
        for text in ("titanic (7d118fef)", Path(sys.argv[0]).name, "model"):
            expect(row).to_contain_text(text)
        page.goto(f"{runs}/{run.info.run_id}/artifacts/config.yaml")
        expect(page.get_by_text("train:").first).to_be_visible()
    finally:
        server.stop()
