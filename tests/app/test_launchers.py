"""Sweeps on Hydra's plugins, and sweeps that are long."""

import pickle
import re
from contextlib import closing, suppress

import psutil
import pytest
import yaml
from slurm import cluster
from support import assert_whole, shell, start, wait_for, weights_in

from lockstep.results.outcome import merge_outcomes
from lockstep.results.storage.commands import commands_with_outcomes
from lockstep.results.summary.ranking import rank_jobs
from lockstep.training.workers.pool import MAX_COMPILATIONS, WorkerPool

pytestmark = pytest.mark.usefixtures("no_drawing")

JOBLIB = "hydra/launcher=joblib hydra.launcher.n_jobs=2"
SEARCH = "-m hydra/sweeper=optuna impl=scratch train.epochs=1"


def verdicts_in(results):
    jobs = merge_outcomes(commands_with_outcomes(results)[0].outcomes())
    return {job.job: (job.kind, job.verdict.sentence) for job in jobs}


@pytest.mark.long
def test_joblib_gives_the_basic_launchers_weights_and_verdicts(command, results, tmp_path):
    twin = "+impl.twin._target_=scratch_impl.trainer.ScratchTrainer"
    sweep = f"-m impl=scratch {twin} seed=0,1 train.epochs=1 figures=false"
    command(sweep)
    done = shell(*f"{sweep} {JOBLIB} results={tmp_path}/joblib".split())
    assert (done.returncode, done.stderr, "Verdicts: 2 agree." in done.stdout) == (0, "", True)
    assert_whole(tmp_path / "joblib", parents=4)
    assert weights_in(tmp_path / "joblib") == weights_in(results)
    assert verdicts_in(tmp_path / "joblib") == verdicts_in(results)


@pytest.mark.slow
def test_a_launchers_process_keeps_its_workers_from_job_to_job(tmp_path):
    with closing(WorkerPool(tmp_path)) as workers:
        workers.get("scratch", "scratch_impl.trainer.ScratchTrainer", 1)
        first, second = (pickle.loads(pickle.dumps(workers)) for _ in range(2))
    assert first is second
    assert first.running == {}


@pytest.mark.long
def test_slurm_and_joblib_give_the_basic_launchers_weights_and_verdicts(tmp_path):
    """Two of the four jobs drift. Each has a launcher's job for each implementation."""
    sweep = "-m impl=scratch,keras,torch precision=float64,float32 optimizer=sgd,adam seeds=2"
    folders = {name: tmp_path / name for name in ("basic", "joblib", "slurm")}

    def run(name, launcher, **options):
        line = f"{sweep} train.epochs=5 figures=false {launcher} results={folders[name]}"
        done = shell(*line.split(), timeout=900, **options)
        # submitit remarks that this cluster keeps no accounts.
        complaints = [
            line for line in done.stderr.splitlines() if not re.search("sacct|accounting", line)
        ]
        assert (done.returncode, complaints) == (0, [])
        assert "Verdicts: 2 drift, 2 agree." in done.stdout

    with cluster(tmp_path / "cluster") as options:
        run("slurm", "hydra/launcher=submitit_slurm", **options)
    assert (tmp_path / "cluster/slurmctld.log").read_text().count("WEXITSTATUS 0") == 12
    run("basic", "")
    run("joblib", JOBLIB)
    for results in folders.values():
        assert_whole(results, parents=12, children=24, epochs=5)
        assert weights_in(results) == weights_in(folders["basic"])
        assert verdicts_in(results) == verdicts_in(folders["basic"])


@pytest.mark.parametrize(("dataset", "best"), [("titanic", max), ("diabetes", min)])
def test_a_search_optimises_the_validation_score_and_resumes(command, dataset, best):
    line = f"{SEARCH} dataset={dataset} optimizer.lr=tag(log,interval(0.0001,0.1))"
    command(f"{line} hydra.sweeper.n_trials=2")
    command(f"{line} hydra.sweeper.n_trials=3")
    assert [job.skipped for job in command.ending.outcomes] == [True, True, False]
    [ranking] = rank_jobs(command.ending.outcomes)
    summary = command.ending.record.folder / "hydra/0/optimization_results.yaml"
    summary = yaml.safe_load(summary.read_text())
    assert summary["best_value"] == best(row.validation.mean for row in ranking.rows)
    assert (
        str(summary["best_params"]["optimizer.lr"])
        == ranking.rows[0].entry.overrides["optimizer.lr"]
    )


def test_a_search_ignores_the_runs_of_earlier_commands(command):
    command("impl=scratch train.epochs=1 +impl.old._target_=faults.in_scratch.SummedBias", status=1)
    outcome = command(f"{SEARCH} hydra.sweeper.n_trials=1", status=1)
    summary = command.ending.record.folder / "hydra/0/optimization_results.yaml"
    scores = outcome.requested_runs[0].results[0].scores
    assert yaml.safe_load(summary.read_text())["best_value"] == scores["validation_accuracy"]


def test_a_search_continues_after_an_invalid_config(command):
    grid = "hydra/sweeper/sampler=grid split.test=0.2,0.6 split.validation=0.1,0.5"
    command(f"{SEARCH} {grid} hydra.sweeper.n_jobs=1", status=2)
    assert "Verdicts: 1 failed, 3 not compared." in command.printed
    assert "leave no rows to train on" in command.printed
    assert "have not ended" not in command.printed


@pytest.mark.long
@pytest.mark.parametrize(
    "keys",
    ["seed=range(0,201)", f"model.hidden={','.join(f'[{width}]' for width in range(8, 209))}"],
    ids=["seeds", "networks"],
)
def test_memory_does_not_grow_through_a_sweep(results, keys):
    process = start("-m", keys, "train.epochs=2", f"results={results}")
    megabytes = {}
    for jobs in range(21, 201):
        if jobs % MAX_COMPILATIONS == 0:  # the workers may be in the middle of being replaced
            continue
        # With a job's last run, every worker is there and has trained.
        wait_for(
            lambda jobs=jobs: len(list(results.glob("runs/*/torch.*/seed*"))) >= jobs, 600, 0.2
        )
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
        with suppress(psutil.NoSuchProcess):  # a worker is being replaced
            megabytes[jobs] = sum(each.memory_info().rss for each in family) // 2**20
    print(megabytes)
    assert "Verdicts: 201 agree." in process.communicate(timeout=300)[0]
    assert max(megabytes.values()) <= 1.2 * min(megabytes[jobs] for jobs in range(21, 30))
