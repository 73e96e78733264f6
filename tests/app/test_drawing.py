"""Which jobs of a sweep get figures."""

from unittest.mock import Mock

from support import logged_runs

from lockstep.app.pipeline.selection import select_best
from lockstep.reporting.figures import dataset, gallery

SWEEP = "-m impl=scratch train.epochs=2 optimizer.lr=1e-6,0.03,1e-5"


def drawn(command):
    jobs = command.ending.outcomes
    return [{file.stem for file in job.comparison.folder.glob("*.png")} for job in jobs]


def test_a_sweep_draws_its_best_job_and_the_others_on_request(command, results, monkeypatch):
    missing_values = Mock(wraps=dataset.missing_values, __name__="missing_values")
    monkeypatch.setattr(gallery, "DATA_FIGURES", [missing_values])
    monkeypatch.setattr(gallery, "RUN_FIGURES", [])
    monkeypatch.setattr(gallery, "_latest_table", {})
    every = {"comparison", "missing_values"}

    command(f"{SWEEP} figures=true")
    assert drawn(command) == [set(), every, set()]
    assert select_best(command.ending.outcomes, "").run in command.ending.outcomes[1].runs
    assert "run the sweep again with figures=all" in command.printed

    command(f"{SWEEP} figures=all")
    assert all(job.skipped for job in command.ending.outcomes)
    assert drawn(command) == [every] * 3
    assert ("figures=all" in command.printed, missing_values.call_count) == (False, 1)
    client, runs = logged_runs(results)
    for run in runs:
        files = {file.path for file in client.list_artifacts(run.info.run_id)}
        assert {"comparison.png", "missing_values.png"} <= files

    command("impl=scratch train.epochs=1 dataset.drop=[Name,Ticket,Cabin] figures=true")
    assert missing_values.call_count == 2


def test_every_job_that_disagrees_is_drawn(command):
    wrong = "+impl.mine._target_=faults.in_scratch.SummedBias"
    command(f"-m impl=scratch {wrong} train.epochs=1 seed=0,1", status=1)
    assert drawn(command) == [{"comparison"}] * 2
