"""What `bench` compares and how it computes its ratios. No test depends on actual speed."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import job_for, trial_for

from lockstep.app.bench import sklearn_mlp
from lockstep.app.bench.benchmark import Benchmark
from lockstep.app.bench.commands import CommandTimer
from lockstep.app.bench.measurements import summarize_case
from lockstep.app.bench.terminal import print_measurements, warn_if_busy
from lockstep.app.cli.bench import STANDARD_JOBS
from lockstep.app.cli.main import main
from lockstep.config.schema import Config
from lockstep.verdict.types import Verdict

CACHE = "JAX_COMPILATION_CACHE_DIR"
MINE = "+impl.mine._target_=faults.in_scratch"


@pytest.fixture
def bench(results, capsys):
    def run(line, status=0, options=("--training-only",)):
        exit_status = main(["bench", "--results", str(results), *options, *line.split()])
        printed = capsys.readouterr()
        assert exit_status == status, printed
        return printed

    return run


@pytest.mark.slow
def test_it_times_one_seed_and_all_and_checks_them(bench, results):
    line = f"impl=scratch {MINE}.RaisesAtARateOf1 seeds=2 train.epochs=3 train.target_loss=9"
    measurements = json.loads(bench(f"{line} --repeats 2 --json").out)
    assert "numpy" in measurements["versions"]
    assert [(job["trials"], job["steps"]) for job in measurements["jobs"]] == [(1, 60), (2, 60)]
    for job in measurements["jobs"]:
        assert (job["verdict"]["kind"], job["early_stopping_ignored"]) == ("agree", True)
        assert "weights differ by at most 0.0e+00" in job["verdict"]["sentence"]
        scratch, mine = job["implementations"].values()
        assert (scratch["usual"]["name"], len(scratch["speedup"]["rounds"])) == ("MLPClassifier", 2)
        assert (mine["speedup"], mine["no_usual"]) == (None, "impl.mine.native is not set")
    assert [path.name for path in results.iterdir()] == ["logs"]


@pytest.mark.long
def test_it_times_the_whole_command_and_stores_no_run(bench, results, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mine.db")
    line = "impl=scratch train.epochs=1 figures=false --repeats 1 --json"
    [job] = json.loads(bench(line, options=()).out)["jobs"]
    scratch = job["implementations"]["scratch"]
    assert scratch["command"]["median"] > scratch["seconds"]["train"]["median"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["logs", "results", "scratch.log"]


@pytest.mark.slow
def test_a_fast_implementation_that_is_wrong_fails(bench):
    line = f"impl=scratch {MINE}.SummedBias train.epochs=1 model.dropout=0.1 --repeats 1"
    printed = bench(line, status=1).out
    assert "disagree: scratch and mine differ at step 1" in printed
    assert "scratch has no baseline for this job: scikit-learn's MLP lacks dropout." in printed


def test_scratch_is_timed_against_pytorch_where_scikit_learn_has_no_such_network():
    job = job_for("impl=scratch dataset=digits model=cnn")
    baseline = Benchmark(job.config, job.folds, timer=None).baselines["scratch"]
    assert (baseline.name, baseline.target) == ("PyTorch's loop", "torch_impl.native.fit")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("--repeats 0", 2, "--repeats must be at least 1"),
        ("mode=native", 2, "Remove mode=native"),
        ("threads=9999", 2, "threads=9999 exceeds the available cores"),
        ("-m hydra/sweeper=optuna optimizer.lr=interval(0.1,1)", 2, "can't run a search"),
        ("train.epoch=3", 2, "Did you mean train.epochs?"),
        ("impl=scratch dataset=diabetes optimizer=sgd optimizer.lr=99", 1, "too few steps"),
        (f"~impl.scratch ~impl.keras ~impl.torch {MINE}.Dies", 1, "exited with status 9"),
    ],
)
@pytest.mark.slow
def test_what_cannot_be_timed_is_refused(bench, line, status, message):
    assert message in bench(line, status).err


def test_ratios_are_taken_within_rounds_and_count_compiling(capsys):
    job = job_for("impl=[keras,torch] seeds=10")
    benchmark = Benchmark(job.config, job.folds, timer=None)
    for case in benchmark.cases:
        case.verdict, case.compare_seconds = Verdict("agree", "so."), 0.1
        for impl, rounds in {"keras": [(1, 1), (3, 1), (1, 4)], "torch": [(0, 4)] * 3}.items():
            others = {"import": 99, "predict": 99, "record": 0.2}
            case.seconds[impl] = [{"compile": c, "train": t, **others} for c, t in rounds]
            benchmark.baselines[impl].seconds[:] = [
                {"import": 99, "train": t} for t in (20, 12, 30)
            ]
    benchmark.cases[0].command_seconds["torch"] = [5, 6, 7]
    benchmark.cases[1].command_seconds["torch"] = [15, 8, 17]
    one, ten = (summarize_case(benchmark, case, []) for case in benchmark.cases)
    keras = one["implementations"]["keras"]
    assert keras["speedup"] == {"median": 6, "low": 3, "high": 10, "rounds": [10, 3, 6]}
    assert keras["over_fastest"]["rounds"] == [1, 1, 1.25]
    assert ten["implementations"]["torch"]["speedup"]["rounds"] == [50, 30, 75]
    assert ten["implementations"]["torch"]["command_speedup"]["rounds"] == [20, 60, 30]
    assert "command_speedup" not in one["implementations"]["torch"]
    assert ten["verdict"]["share_of_training"] == pytest.approx(0.5 / 5)

    measurements = {"machine": "", "versions": {}, "repeats": 3, "jobs": [one, ten]}
    print_measurements(measurements)
    warn_if_busy({"most_lost_to_other_programs": 0.4})
    out, err = capsys.readouterr()
    for text in (
        "first trial alone",
        "All 10 trials",
        "model.fit",
        "6.00x (3.00 to 10.0)",
        "10 x 20.00s",
        "added 10%",
    ):
        assert text in out
    assert "Other programs took 40%" in err


def test_trainers_and_baselines_alternate_and_the_order_is_reversed_each_round(tmp_path):
    taken = []
    timer = SimpleNamespace(
        time_trainer=lambda job, impl, folder: taken.append(impl),
        time_baseline=lambda job, impl, target: taken.append(f"baseline {impl}"),
    )
    job = job_for("impl=[scratch,torch]")
    benchmark = Benchmark(job.config, job.folds, timer)
    for number in (1, 2):
        benchmark.run_round(number, tmp_path, on_timing=lambda: None)
    forwards = ["scratch", "baseline scratch", "torch", "baseline torch"]
    assert taken == forwards[::-1] + forwards


def test_each_timing_starts_from_an_empty_cache_and_a_warm_one_follows(
    tmp_path, monkeypatch, capsys
):
    def time_trainer(job, impl, folder):
        code = Path(os.environ[CACHE], impl)
        seconds = {"compile": 1 if code.exists() else 5, "train": 1}
        code.touch()
        return seconds | {"import": 0, "predict": 0, "record": 0}

    monkeypatch.setenv(CACHE, str(mine := tmp_path / "mine"))
    baseline = {"import": 0, "train": 12}
    timer = SimpleNamespace(time_trainer=time_trainer, time_baseline=lambda *_: baseline)
    job = job_for("impl=[torch,jax] seeds=2")
    benchmark = Benchmark(job.config, job.folds, timer)
    for number in (1, 2):
        benchmark.run_round(number, tmp_path, on_timing=lambda: None)
    assert (os.environ[CACHE], mine.exists()) == (str(mine), False)

    benchmark.cases[1].verdict = Verdict("agree", "so.")
    case = summarize_case(benchmark, benchmark.cases[1], [])
    torch, jax = (case["implementations"][impl] for impl in ("torch", "jax"))
    assert "warm" not in torch
    assert (jax["speedup"]["rounds"], jax["warm"]["speedup"]["rounds"]) == ([4, 4], [12, 12])
    print_measurements({"machine": "", "versions": {}, "repeats": 2, "jobs": [case]})
    printed = " ".join(capsys.readouterr().out.split())
    assert "jax, warm cache 0.00s 1.00s 1.00s 0.33x jitted step 2 x 12.00s 12.0x" in printed


def test_each_device_has_its_own_baseline_and_whole_command(tmp_path, monkeypatch):
    job, timed = job_for("impl=torch device=[cpu,cuda]"), []
    benchmark = Benchmark(job.config, job.folds, timer=None)
    assert [baseline.name for baseline in benchmark.baselines.values()] == ["DataLoader loop"] * 2
    monkeypatch.setattr(CommandTimer, "_run", lambda _, config: timed.append(config))
    timer = CommandTimer(tmp_path, tmp_path / "downloads")
    (timer.results / "mlflow.db").touch()
    benchmark.time_commands(timer)
    read_again = [Config.model_validate(config.model_dump(by_alias=True)) for config in timed]
    assert [list(config.impl) for config in read_again] == [["torch"], ["torch_cuda"]]


@pytest.mark.long
def test_jax_leaves_the_users_cache_alone(bench, tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE, str(tmp_path / "mine"))
    line = "impl=[scratch,jax] train.epochs=1 figures=false --repeats 1 --json"
    [job] = json.loads(bench(line, options=()).out)["jobs"]
    assert job["verdict"]["kind"] == "agree"
    assert {"warm", "command"} <= job["implementations"]["jax"].keys()
    assert not (tmp_path / "mine").exists()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("line", ["optimizer.lr=1e-9", "dataset=wine optimizer=sgd model=neuron"])
def test_scikit_learn_takes_the_same_steps_on_the_same_network(line):
    trial = trial_for(f"{line} train.epochs=15")
    rows = trial.data.train
    model = sklearn_mlp.build(trial.spec, trial.schedule, len(rows)).fit(rows.x, rows.actual)
    assert (model.t_, model.batch_size) == (15 * len(rows), 32)
    shapes = [shape for shape in trial.spec.network.weight_shapes.values() if len(shape) == 2]
    assert [weight.shape for weight in model.coefs_] == shapes


def test_the_standard_jobs(public_data):
    churn, wide = (trial_for(line).plan() for line in STANDARD_JOBS)
    assert (len(churn.x), churn.batch_size, churn.schedule.epochs) == (7000, 32, 50)
    assert churn.spec.network.sizes == (12, 6, 6, 1)
    assert (wide.spec.network.sizes, wide.batch_size) == ((100, 256, 256, 1), 256)
