"""The report, in a real browser, and its table."""

import pandas as pd
import pytest
from playwright.sync_api import expect
from support import logged_runs

from lockstep.app.cli.main import main

pytestmark = pytest.mark.usefixtures("no_drawing")

HTML_TEXT = "=1</script><img src=x onerror=alert(1)><a href=//example.invalid>größe</a>"


@pytest.fixture
def report(results, capsys):
    """Return a function that runs `report` and returns the files that it names."""

    def write(*arguments):
        assert main(["report", "--results", str(results), *map(str, arguments)]) == 0
        return [line.partition(": ")[2] for line in capsys.readouterr().out.splitlines()[1:]]

    return write


@pytest.fixture
def show(page):
    """Return a function that opens a report. Any request, dialog or console message fails."""
    problems = []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on(
        "request", lambda request: request.is_navigation_request() or problems.append(request.url)
    )

    def open_file(file, charts):
        page.goto(f"file://{file}")
        expect(page.locator(".chart .cartesianlayer")).to_have_count(charts)
        return page

    yield open_file
    assert problems == []


def traces(page, title):
    chart = page.locator(".chart").filter(has=page.locator(".gtitle", has_text=title))
    return {each["name"]: each for each in chart.evaluate("chart => chart.data")}


def test_the_report_of_a_job(command, report, show):
    outcome = command("seeds=2 train.epochs=4")
    page = show(*report(), charts=4)
    sections = ["Verdict", "Curves", "Weight gap", "Scores", "Timings", "Command"]
    assert page.locator("h2").all_inner_texts() == sections
    expect(page.get_by_text(outcome.verdict.sentence)).to_be_in_viewport()

    files = outcome.runs[0].folder.glob("seed*/curves.csv")
    mean = sum(pd.read_csv(file).val_loss for file in files) / 2
    lines = traces(page, "Validation loss")
    assert list(lines) == ["scratch", "keras", "torch"]
    assert [line["y"] for line in lines.values()] == [pytest.approx(mean.tolist())] * 3
    assert list(traces(page, "weight gap")) == ["keras", "torch", "tolerance"]
    accuracy = page.locator("tr", has_text="keras").first.locator("td").nth(1).inner_text()
    assert "±" in accuracy
    assert accuracy in command.printed
    assert page.locator("pre").inner_text().endswith("seeds=2 train.epochs=4")


def test_the_report_and_the_table_of_a_sweep_keep_text_as_text(command, report, show):
    mine = "+impl.mine._target_=faults.in_scratch.SummedBias"
    command(f"-m impl=scratch {mine} optimizer=sgd,adam train.epochs=1 seeds=2", status=1)
    record = command.ending.record
    # No real config has such a value, so it is put into the records.
    for file in [*record.outcome_files(), record.folder / "command.json"]:
        file.write_text(file.read_text().replace("=sgd", f"={HTML_TEXT}"), encoding="utf-8")
    html, csv = report("--csv")

    page = show(html, charts=5)
    expect(page.locator(".tally")).to_contain_text("disagree In 2 of 2 jobs")
    expect(page.get_by_text("mine differ at step 1").first).to_be_in_viewport()
    expect(page.get_by_text("has the best validation accuracy")).to_be_in_viewport()
    assert page.locator("img, a:not(.modebar-btn)").count() == 0
    assert page.get_by_role("cell", name=HTML_TEXT).count() == 2
    assert HTML_TEXT in page.locator("pre").inner_text()
    assert any(HTML_TEXT[:40] in text for text in page.locator(".legendtext").all_text_contents())

    table = pd.read_csv(csv)
    assert sorted(table.optimizer) == [f"'{HTML_TEXT}"] * 2 + ["adam"] * 2
    assert table["rank"].tolist() == [1, 2, 3, 4]
    assert table.validation_accuracy.is_monotonic_decreasing
    gaps = table.test_accuracy - table.test_accuracy[0]
    assert table.difference[1:].tolist() == pytest.approx(gaps[1:].tolist())
    assert (table.test_loss_low < table.test_loss).all()


def test_the_report_of_a_sweep_in_which_everything_goes_wrong(command, report, show):
    faulty = "impl=scratch impl.scratch._target_=faults.in_scratch.RaisesAtARateOf1"
    command(f"-m {faulty} dataset=line optimizer=sgd optimizer.lr=1,1e200,2e200", status=1)
    command.ending.record.outcome_files()[-1].unlink()
    page = show(*report("--csv")[:1], charts=1)
    for words in ("1 of the command's 3 jobs have not ended", "the cat sat", "a millionfold"):
        expect(page.get_by_text(words).first).to_be_in_viewport()


def test_choosing_what_to_report(command, report, results, tmp_path, capsys):
    def text(*arguments):
        [file] = report(*arguments, "--out", tmp_path / "page.html")
        return (tmp_path / file).read_text(encoding="utf-8")

    job = command("-m impl=scratch train.epochs=1 seeds=2 seed=0,7").job
    sweep = command.ending.record.name
    command("impl=scratch train.epochs=1 dataset=wine")
    assert "Lockstep: wine" in text()
    assert "A sweep of 2 jobs" in text(sweep)
    *_, means = report(sweep, "--csv")
    assert pd.read_csv(means).trials.tolist() == [4]
    [child] = [run for run in logged_runs(results)[1] if run.info.run_name == "scratch seed 8"]
    for what in (job, child.info.run_id):
        assert "its job with <code>train.epochs=1 seeds=2 seed=7</code>" in text(what)
    assert main(["report", "nonsense", "--results", str(results)]) == 2
    assert sweep in capsys.readouterr().err
