"""Real commands: what they import, what they print, and what they leave behind."""

import ast
import os
import shutil
import signal
import sys
from contextlib import closing
from unittest.mock import patch

import psutil
import pytest
from support import (
    ROOT,
    TARGETS,
    WITH_FAULTS,
    assert_whole,
    impls,
    logged_runs,
    shell,
    start,
    trial_for,
    wait_for,
)

from lockstep.training.workers.pool import WorkerPool

pytestmark = pytest.mark.usefixtures("no_drawing")

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.mark.long
def test_scratch_runs_where_neither_framework_can_be_imported(tmp_path):
    for module in ("tensorflow", "keras", "torch"):
        (tmp_path / f"{module}.py").write_text(f"import os; open('{module}', 'w'); os._exit(7)")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = shell("impl=scratch", "dataset=titanic", cwd=tmp_path, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert "not compared" in done.stdout
    # The traps do work: PyTorch's worker falls into its own.
    done = shell("impl=torch", cwd=tmp_path, env=environment)
    assert (done.returncode, "exited with status 7" in done.stderr) == (1, True)
    assert [(tmp_path / name).exists() for name in ("tensorflow", "keras")] == [False, False]


@pytest.mark.parametrize(
    ("package", "libraries"),
    [
        ("lockstep_spec", {"numpy"}),
        ("scratch_impl", {"numpy"}),
        ("keras_impl", {"numpy", "keras", "tensorflow"}),
        ("torch_impl", {"numpy", "torch"}),
        ("jax_impl", {"numpy", "jax", "flax", "optax", "platformdirs"}),
    ],
)
def test_no_implementation_imports_another(package, libraries):
    imported = set()
    for file in (ROOT / package).glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    tops = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
    assert tops - {package, "lockstep_spec"} == libraries


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("Raises", "RuntimeError: the cat sat on the keyboard"),
        ("FlatOutputs", "outputs() should return the shape (2, 1) here, not (2,)"),
        ("NoTrace", "trace() should return a list with a Record for each step"),
        ("UncopiedState", "state() should return copies"),
        ("LearnsWhilePredicting", "outputs() should leave the state as it was"),
        ("Dies", "its process exited with status 9"),
        ("Misspelt", "has no attribute 'Misspelt'"),
    ],
)
def test_a_failed_worker_stops_no_other_and_leaves_no_run_running(
    command, results, target, message
):
    faulty = f"impl.scratch._target_=faults.in_scratch.{target}"
    outcome = command(f"train.epochs=1 model.norm=batch {faulty}", status=1)
    assert "error: scratch failed" in command.printed
    assert message in command.printed
    assert (outcome.verdict.kind, impls(outcome)) == ("agree", ["keras", "torch"])
    assert [run.info.status for run in logged_runs(results)[1]] == ["FAILED", *["FINISHED"] * 2]


@pytest.mark.slow
def test_a_worker_is_reused_across_seeds_but_replaced_after_many_networks(tmp_path):
    def process_for(line):
        worker = workers.get("scratch", TARGETS["scratch"], 1)
        worker.fit([trial_for(f"train.epochs=1 {line}")])
        return worker.process

    with (
        closing(WorkerPool(tmp_path)) as workers,
        patch("lockstep.training.workers.pool.MAX_COMPILATIONS", 3),
    ):
        lines = ["seed=0", "seed=1", "seed=2", "model=churn", "train.batch_size=8", "model=neuron"]
        *same, last = map(process_for, lines)
        assert len(set(same)) == 1
        assert (same[0].poll() is None, last.poll() is None) == (False, True)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@posix_only
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
@pytest.mark.long
def test_an_interruption_leaves_no_process_and_no_run_running(tmp_path, name, status):
    process = start(
        "impl=scratch",
        "+impl.slow._target_=faults.in_scratch.Hangs",
        cwd=tmp_path,
        env=os.environ | WITH_FAULTS,
        start_new_session=True,
    )
    try:
        wait_for((tmp_path / "training").exists, seconds=100)
        wait_for(lambda: len(list(tmp_path.glob("results/artifacts/*/*"))) == 2, seconds=100)
        children = psutil.Process(process.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if name == "SIGINT" else os.kill)(process.pid, getattr(signal, name))
        _, err = process.communicate(timeout=30)
    finally:
        process.kill()
    assert (process.returncode, "Traceback" in err, len(children)) == (status, False, 3)
    wait_for(lambda: all(map(is_gone, children)), seconds=30)
    statuses = [run.info.status for run in logged_runs(tmp_path / "results")[1]]
    assert statuses == ["FINISHED", "KILLED"]


@posix_only
@pytest.mark.long
def test_a_logging_process_that_is_killed_is_replaced(tmp_path):
    gate = tmp_path / "gate"
    waits = "impl.scratch._target_=faults.in_scratch.WaitsForLeave"
    environment = os.environ | WITH_FAULTS | {"GATE": str(gate)}
    arguments = ("impl=scratch", waits, "train.epochs=1", "figures=false")
    process = start(*arguments, cwd=tmp_path, env=environment)
    wait_for(gate.exists, seconds=100)
    children = psutil.Process(process.pid).children()
    next(child for child in children if "lockstep.reporting.tracking" in child.cmdline()).kill()
    gate.unlink()
    _, err = process.communicate(timeout=100)
    assert (process.returncode, "its logging process has ended" in err) == (0, True)
    assert_whole(tmp_path / "results", parents=1)


@pytest.mark.slow
def test_with_chdir_a_trainer_runs_in_its_jobs_folder_and_the_store_stays_put(
    tmp_path, empty_store, monkeypatch
):
    shutil.copy(empty_store, tmp_path / "runs.db")
    environment = os.environ | WITH_FAULTS | {"GATE": "gate"}
    environment["MLFLOW_TRACKING_URI"] = "sqlite:///runs.db"
    waits = "impl.scratch._target_=faults.in_scratch.WaitsForLeave"
    arguments = ("impl=scratch", waits, "train.epochs=1", "figures=false", "hydra.job.chdir=true")
    process = start(*arguments, "hydra.run.dir=job", cwd=tmp_path, env=environment)
    try:
        wait_for((tmp_path / "job/gate").exists, seconds=100)
        (tmp_path / "job/gate").unlink()
        assert (process.communicate(timeout=100)[1], process.returncode) == ("", 0)
    finally:
        process.kill()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/runs.db")
    assert_whole(tmp_path / "results", parents=1)


@posix_only
def test_a_closed_pipe_loses_no_output_file(command, results, tmp_path):
    command("impl=scratch train.epochs=1")
    lines = {
        "out.csv": ("predict", "latest", ROOT / "lockstep/data/titanic/test.csv"),
        "report.html": ("report",),
    }
    for name, arguments in lines.items():
        process = start(*arguments, "--out", tmp_path / name, "--results", results)
        process.stdout.close()
        assert (process.stderr.read(), process.wait(timeout=100)) == ("", 0)
        assert (tmp_path / name).stat().st_size > 1000


def test_a_command_killed_while_creating_the_store_does_not_break_the_next(command, results):
    process, database = start("impl=scratch", f"results={results}"), results / "mlflow.db"
    wait_for(lambda: database.exists() and database.stat().st_size > 100_000, seconds=100)
    for each in (*psutil.Process(process.pid).children(), process):
        each.kill()
    process.communicate()
    command("impl=scratch train.epochs=1")
    assert logged_runs(results)[1][-1].info.status == "FINISHED"
    assert not list(results.glob("*.creating"))
    assert not list(results.glob("*.backup*")), "the half-made store was migrated, not begun again"
