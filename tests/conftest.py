import gc
import json
import os
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest
from playwright.sync_api import expect, sync_playwright
from ports.planting import write
from ports.processes import Processes
from support import ROOT, LoggingHere, WarmWorkers, unavailable

import lockstep.reporting.tracking  # noqa: F401  (turns MLflow's telemetry off before a test imports it)
from lockstep.app.pipeline.command import run_jobs
from lockstep.app.pipeline.printing import print_results
from lockstep.app.pipeline.starting import CommandStarter
from lockstep.config.files import ConfigFiles
from lockstep.config.hydra_internals import CachingLoader
from lockstep.errors import warn
from lockstep.reporting.tracker import Tracker
from lockstep.reporting.tracking.store import Store
from lockstep.results.storage.records import write_format

DATA = Path(os.environ.get("LOCKSTEP_DATA") or ROOT.parent / "shared/data/tutorials")
os.environ.pop("MLFLOW_TRACKING_URI", None)


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported libraries again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_itemcollected(item):
    """Mark the tests that use worker processes or a browser as slow."""
    if {"warm_workers", "page"}.intersection(item.fixturenames):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def quick_tests_start_no_python(request, monkeypatch):
    """Frameworks load only in child processes, so this keeps them out of `make test-quick`."""
    if any(map(request.node.get_closest_marker, ("slow", "long"))):
        return
    start = subprocess.Popen.__init__

    def checked_start(process, args, *others, **options):
        if sys.executable in str(args):
            pytest.fail("This test starts Python, so mark it with @pytest.mark.slow.")
        start(process, args, *others, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", checked_start)


@pytest.fixture(autouse=True)
def logging_in_this_process(monkeypatch):
    """Log at once, where MLflow is imported and can be patched. Real commands use a process."""
    monkeypatch.setattr("lockstep.reporting.tracker.LoggingProcess.get", LoggingHere)
    monkeypatch.setattr("lockstep.reporting.tracker.available_cores", list)


@pytest.fixture(autouse=True)
def no_data_unless_asked_for(monkeypatch):
    monkeypatch.delenv("LOCKSTEP_DATA", raising=False)


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps the tests, and the processes that they start, out of the user's state and cache."""
    folder = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("XDG_STATE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
            patch.setenv(variable, str(folder))
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jax")))
        yield folder


@pytest.fixture(scope="session")
def loader_caches():
    """For each working folder, what Hydra has read and composed from the built-in configs."""
    return defaultdict(lambda: ({}, {}))


@pytest.fixture(autouse=True)
def built_in_configs_are_composed_once(request, monkeypatch, loader_caches):
    """Composing takes a tenth of a second, so only the tests of that itself do it every time."""
    if request.path.parent.name == "config":
        return
    initialise = CachingLoader.__init__

    def initialise_with_shared_caches(loader, files, results=None):
        initialise(loader, files, results)
        if files == ConfigFiles():
            loader._repositories, loader._composed = loader_caches[Path.cwd()]

    monkeypatch.setattr(CachingLoader, "__init__", initialise_with_shared_caches)


@pytest.fixture
def public_data(monkeypatch):
    """The data sets that users download, and the tests never do."""
    files = ("churn.csv", "social_ads.csv", "pima.csv", "mnist_5k.csv.gz", "banking77.csv")
    if not all((DATA / file).exists() for file in files):
        unavailable(f"set LOCKSTEP_DATA to a folder with {', '.join(files)}")
    monkeypatch.setenv("LOCKSTEP_DATA", str(DATA))


@pytest.fixture
def public_tables():
    """The folder of the tables that docs/strong.md credits."""
    if not (DATA.parent / "tables").is_dir():
        unavailable("needs a folder called tables beside LOCKSTEP_DATA; see docs/strong.md")
    return DATA.parent / "tables"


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


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """Copying one takes a hundredth of the time that creating one does."""
    folder = tmp_path_factory.mktemp("store")
    Store(folder)
    return folder / "mlflow.db"


@pytest.fixture
def command(workers, results, empty_store, capsys):
    """Run a command line in this process, on the warm workers. Gives the last job's outcome."""

    def run(line, status=0, config_dir=None):
        words = [word for word in shlex.split(line) if word != "-m"]
        # Figures take a second a job, so only the tests that ask for them get them.
        words = ["figures=false", *words] if "figures=" not in line else words
        words = [f"results={results}", *words]
        start = CommandStarter(words, "-m" in line.split(), config_dir)
        parsed = start.compose(words)
        if not parsed.results.exists() and "MLFLOW_TRACKING_URI" not in os.environ:
            write_format(parsed.results)
            shutil.copy(empty_store, parsed.results)
        warn.cache_clear()
        tracker = Tracker(start.record.folder)
        tracker.start()
        run.ending = run_jobs(parsed, start.record, workers, tracker)
        found = print_results(run.ending)
        printed = capsys.readouterr()
        run.printed = printed.out + printed.err
        assert found == status, run.printed
        return run.ending.outcomes[-1] if run.ending.outcomes else None

    return run


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Work in a folder with the files that tests/released/README.md lists."""
    shutil.unpack_archive(ROOT / "tests/released/format1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    # Its sweep must be older than what a test starts, whatever this machine's clock says.
    [file] = tmp_path.glob("results/commands/*/command.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"started": 1e9}))


@pytest.fixture
def no_drawing(monkeypatch):
    """The comparison's figure takes half a second a job, and other tests look after it."""
    monkeypatch.setattr("lockstep.reporting.figures.curves.comparison_figure", Mock())


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        unavailable("needs Chromium on the PATH")
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        expect.set_options(timeout=60_000)
        yield browser.new_page(viewport={"width": 1366, "height": 768})


@pytest.fixture(scope="session")
def processes():
    """The processes in which the tests of `check` and `convert` run their files."""
    with closing(Processes()) as running:
        yield running


@pytest.fixture
def check_texts(processes, tmp_path):
    """Give the report of `check` on the source of one or two files."""
    return lambda *texts: processes.check(*write(tmp_path, *texts))
