import os
from pathlib import Path

import pytest
from support import ROOT, WarmWorkers, unavailable

import lockstep.tracking  # noqa: F401  (turns MLflow's telemetry off before a test imports it)
from lockstep.cli.jobs import report, run_jobs
from lockstep.config.launch import Command

DATA = Path(os.environ.get("LOCKSTEP_DATA") or ROOT.parent / "shared/data/tutorials")
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(autouse=True)
def no_data_unless_asked_for(monkeypatch):
    monkeypatch.delenv("LOCKSTEP_DATA", raising=False)


@pytest.fixture
def public_data(monkeypatch):
    """Churn, Social Ads and Pima, which the tests never download."""
    if not all((DATA / f"{name}.csv").exists() for name in ("churn", "social_ads", "pima")):
        unavailable("set LOCKSTEP_DATA to a folder with churn.csv, social_ads.csv and pima.csv")
    monkeypatch.setenv("LOCKSTEP_DATA", str(DATA))


@pytest.fixture(scope="session")
def warm_workers(tmp_path_factory):
    workers = WarmWorkers(tmp_path_factory.mktemp("logs"))
    yield workers
    workers.close()


@pytest.fixture
def workers(warm_workers):
    yield warm_workers
    warm_workers.close_planted()


@pytest.fixture
def results(request, tmp_path):
    return tmp_path / getattr(request, "param", "results")


@pytest.fixture
def command(workers, results, capsys):
    """Run a command line in this process, on the warm workers. Gives the last job's outcome."""

    def run(line, status=0, config_dir=None):
        words = [word for word in line.split() if word != "-m"]
        # Figures take a second a job, so only the tests that ask for them get them.
        words = ["figures=false", *words] if "figures=true" not in words else words
        parsed = Command([*words, f"results={results}"], "-m" in line.split(), config_dir)
        parsed.check_surroundings()
        outcomes = run_jobs(parsed, workers)
        found = report(outcomes, results)
        printed = capsys.readouterr()
        run.printed = printed.out + printed.err
        assert found == status, run.printed
        return outcomes[-1]

    return run
