"""One job from start to end: train, save, compare, log."""

import time
from pathlib import Path

from filelock import FileLock

from lockstep.comparison.compare import compare
from lockstep.comparison.recorded import WeightGaps, weight_gaps
from lockstep.comparison.verdict import Verdict
from lockstep.errors import LockstepError, WorkerFailed
from lockstep.figures.comparison import comparison
from lockstep.figures.gallery import draw_gallery
from lockstep.report.conventions import conventions
from lockstep.report.notes import notes
from lockstep.report.outcome import Outcome
from lockstep.report.terminal import progress_bar
from lockstep.runs.code import source_sha256
from lockstep.runs.folder import latest_folders, load_run, save_run
from lockstep.runs.job import Job
from lockstep.runs.run import Attempt, Run, versions
from lockstep.runs.scores import baseline
from lockstep.tracking.log import log_error, log_failure, log_figures, log_run, log_verdict
from lockstep.tracking.store import Store, store_errors
from lockstep.training.history import History
from lockstep.workers.memory import PeakMemory
from lockstep.workers.pool import Workers
from lockstep.workers.worker import RemoteTrainer, Worker
from lockstep_spec import Spec, Trainer

BUILT_IN = ("scratch", "keras", "torch")  # they are listed first, and in this order


class Pipeline:
    def __init__(
        self, job: Job, overrides: list[str], results: Path, workers: Workers, position: str
    ) -> None:
        self.position = position  # in a sweep, for the progress bar
        self.job, self.overrides, self.results, self.workers = job, overrides, results, workers
        self.folder = results / "runs" / job.key
        self.folder.mkdir(parents=True, exist_ok=True)
        # Commands that share a job take turns to save and to compare, so the last sees every run.
        self.lock = FileLock(self.folder / ".lock")

    @store_errors()
    def run(self) -> Outcome:
        targets = self.job.config.targets
        workers = [self._worker(name, target) for name, target in targets.items()]
        with progress_bar(f"Starting{self.position}"):
            store = Store(self.results)
            store.experiment(self.job.config.dataset.name)  # a bad store shows before training
            for worker in workers:  # so that no import competes with the timed training
                worker.wait_until_ready()

        errors: list[LockstepError] = []
        trained = []
        for worker in workers:
            attempt = self._attempt(worker)
            try:
                self._train(worker, attempt, store)
                trained.append(worker.name)
            except WorkerFailed as error:
                errors.append(error)
                log_failure(store, attempt, str(error))

        failed = targets.keys() - trained
        runs, verdict = [], None
        if trained:
            with self.lock:
                runs = [run for run in self._latest_runs() if run.impl not in failed]
                try:
                    verdict = self._conclude(runs, store)
                except LockstepError as error:
                    errors.append(self._unfinished(error, runs, trained, store))
        return Outcome(
            job=self.job.key,
            dataset=self.job.config.dataset.name,
            overrides=self.overrides,
            description=str(self.job),
            baseline=baseline(self.job.data),
            measures={run.impl: run.scores | run.cost for run in runs},
            trainers={run.impl: run.attempt.target for run in runs},
            folders=[run.folder for run in runs],
            notes=notes(self.job, runs),
            conventions=conventions(self.job) if self.job.config.mode == "native" else [],
            trained=trained,
            errors=errors,
            verdict=verdict,
            figures=self.folder if verdict else None,
        )

    def _worker(self, name: str, target: str) -> Worker:
        return self.workers.get(name, target, self.job.config.threads)

    def _attempt(self, worker: Worker) -> Attempt:
        return Attempt(
            impl=worker.name,
            target=worker.target,
            source_sha256=source_sha256(worker.target),
            job=self.job.key,
            settings=self.job.config.settings(),
            overrides=self.overrides,
            data_sha256=self.job.data.data_sha256,
            split_sha256=self.job.data.split_sha256,
            versions=versions(),
            started=time.time(),
        )

    def _train(self, worker: Worker, attempt: Attempt, store: Store) -> None:
        label = f"Training {worker.name}{self.position}"
        with progress_bar(label) as progress, PeakMemory(worker.process.pid) as memory:
            history, seconds = worker.fit(self.job, progress)
        cost = {f"time_{phase}_s": spent for phase, spent in seconds.items()}
        cost["peak_memory_mb"] = memory.megabytes
        with self.lock:
            log_run(store, save_run(self.folder, self.job, attempt, history, cost))

    def _latest_runs(self) -> list[Run]:
        """Each implementation's newest run, unless its code has changed since or is gone."""
        folders = latest_folders(self.folder)
        names = [name for name in dict.fromkeys([*BUILT_IN, *folders]) if name in folders]
        runs = [load_run(folders[name]) for name in names]
        return [
            run for run in runs if run.attempt.source_sha256 == source_sha256(run.attempt.target)
        ]

    def _unfinished(
        self, error: LockstepError, runs: list[Run], trained: list[str], store: Store
    ) -> LockstepError:
        """Note on the new runs why they have no verdict, and tell how to leave out earlier ones."""
        lines = [str(error)]
        for run in runs:
            if run.impl in trained:
                log_error(store, run, str(error))
            else:
                pattern = self.folder / f"{run.impl}.*"
                lines.append(f"{run.impl} ran earlier. Train it again, or delete {pattern}")
        return LockstepError("\n".join(lines))

    def _conclude(self, runs: list[Run], store: Store) -> Verdict:
        def open_trainers(spec: Spec) -> dict[str, Trainer]:
            return {
                run.impl: RemoteTrainer(self._worker(run.impl, run.attempt.target), spec)
                for run in runs
            }

        histories = {run.impl: run.history for run in runs}
        with progress_bar(f"Comparing{self.position}") as progress:
            verdict = compare(self.job, histories, open_trainers, progress)
        gaps = weight_gaps(histories)
        log_verdict(store, runs, verdict, gaps, self.job.plan().steps_per_epoch)
        with progress_bar(f"Drawing{self.position}"):
            log_figures(store, runs, self._draw(histories, gaps, verdict))
        return verdict

    def _draw(
        self, histories: dict[str, History], gaps: dict[str, WeightGaps], verdict: Verdict
    ) -> list[Path]:
        files = [self.folder / "comparison.png"]
        comparison(self.job.config.dataset.name, histories, gaps, verdict).savefig(files[0])
        if self.job.config.figures:
            files += draw_gallery(self.folder, self.job, histories)
        return files
