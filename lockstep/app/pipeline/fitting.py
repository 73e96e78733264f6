"""Training and saving the trials that some runs lack, in stacks where the trainer takes them."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lockstep.app.pipeline.live import LiveRun
from lockstep.core.interrupts import uninterrupted
from lockstep.core.progress import SetProgress
from lockstep.reporting.tracker import Tracker
from lockstep.results.run import Run
from lockstep.results.storage.disk_reserve import reserve_disk_space, save_or_rescue
from lockstep.results.storage.live import clear_live
from lockstep.results.storage.trials import save_average, save_trial
from lockstep.training.history import History
from lockstep.training.job import Job
from lockstep.training.progress import TrainingUpdate
from lockstep.training.trial import Trial, TrialId
from lockstep.training.workers.memory import PeakMemory
from lockstep.training.workers.service import FitResult
from lockstep.training.workers.worker import OnUpdate, Worker
from lockstep_spec.stack import split_evenly

BASELINE_TARGET = "lockstep.training.baselines.fit"

Saves = dict[str, Callable[[Path], None]]  # by the name of each trial, what writes its folder


class OpenRun:
    """A job's run, whose training lock is held."""

    def __init__(self, job: Job, run: Run, tracker: Tracker, runs_in_group: int) -> None:
        self.job, self.folder, self.impl = job, run.folder, run.impl
        self.was_finished = run.finished
        self.missing = set(job.trial_ids) - {result.trial_id for result in run.results}
        self.live = LiveRun(run.folder, tracker, runs_in_group)


class Member(NamedTuple):
    """A trial of a stack, and the run that it belongs to."""

    run: OpenRun
    trial_id: TrialId

    @property
    def is_missing(self) -> bool:
        return self.trial_id in self.run.missing

    def trial(self) -> Trial:
        return self.run.job.trial(self.trial_id)


class GroupTraining:
    """The training of one implementation's runs of some jobs that differ only in seed and rate."""

    def __init__(
        self,
        runs: list[tuple[Job, Run]],
        get_worker: Callable[[], Worker],
        tracker: Tracker,
        progress: SetProgress,
    ) -> None:
        self.runs = [OpenRun(job, run, tracker, len(runs)) for job, run in runs]
        self.unfinished = [run for run in self.runs if not run.was_finished]
        self.get_worker, self.progress = get_worker, progress

    def train(self) -> None:
        """Train the missing trials, and average the seeds of each split."""
        with ExitStack() as shown:
            for run in self.unfinished:
                shown.enter_context(run.live)
            for fold in self.runs[0].job.trials_by_fold:
                self._train_fold(fold)
                for run in self.unfinished:
                    _save_average(run, run.job.trials_by_fold[fold])
        for run in self.unfinished:
            clear_live(run.folder)

    def _train_fold(self, fold: int | None) -> None:
        members = [Member(run, each) for run in self.runs for each in run.job.trials_by_fold[fold]]
        if any(member.is_missing for member in members):
            most = self.get_worker().max_stack_size(members[0].trial())
            for stack in split_evenly(members, most):
                if any(member.is_missing for member in stack):
                    self._train_stack(stack)

    def _train_stack(self, stack: list[Member]) -> None:
        """Train a stack, and save its missing trials, each with an equal share of the time."""
        worker = self.get_worker()
        worker.wait_until_ready()  # it may have been replaced
        trials = {member: member.trial() for member in stack}
        new = [member for member in stack if member.is_missing]
        by_run = {run: list(members) for run, members in groupby(new, lambda member: member.run)}
        for run, members in by_run.items():
            run.live.start_trials([member.trial_id for member in members])

        def report(update: TrainingUpdate) -> None:
            note = f"loss {update.loss:.4g}" + (f", {len(by_run)} jobs" if len(by_run) > 1 else "")
            self.progress(self._share_done(update.fraction * len(new)), note)
            points = dict(zip(new, update.new_points, strict=True))
            for run, members in by_run.items():
                run.live.add_points([points[member] for member in members])
                run.live.update()

        reserved = reserve_disk_space(new[0].run.folder, [trials[member] for member in new])
        with reserved, PeakMemory(worker.process.pid) as memory:
            histories, seconds = _fit(worker, trials, report)
        cost = {f"time_{phase}_s": spent / len(new) for phase, spent in seconds.items()}
        cost |= {"peak_memory_mb": memory.megabytes, "seeds_in_stack": len(stack)}

        def save(member: Member, history: History, folder: Path) -> None:
            save_trial(
                folder, trial=trials[member], history=history, cost=cost, trainer=worker.target
            )
            member.run.missing.remove(member.trial_id)
            member.run.live.trial_saved()

        saves: dict[Path, Saves] = {run.folder: {} for run in by_run}
        for member, history in zip(new, histories, strict=True):
            saves[member.run.folder][member.trial_id.name] = partial(save, member, history)
        _save_all(saves)
        self.progress(self._share_done())
        for run in by_run:
            run.live.update()

    def _share_done(self, in_training: float = 0) -> float:
        missing = sum(len(run.missing) for run in self.runs) - in_training
        return 1 - missing / sum(len(run.job.trial_ids) for run in self.runs)


def _fit(worker: Worker, trials: dict[Member, Trial], report: OnUpdate) -> FitResult:
    if worker.target == BASELINE_TARGET:
        [(member, trial)] = trials.items()
        return worker.call("fit_baseline", member.run.impl, trial.data, trial.schedule.seed)
    finished = [position for position, member in enumerate(trials) if not member.is_missing]
    return worker.fit(list(trials.values()), report, finished)


def _save_all(by_run: dict[Path, Saves]) -> None:
    """Save the trials of every run, even if Ctrl-C or a full disk comes in between."""
    errors = []
    with uninterrupted():
        for folder, saves in by_run.items():
            try:
                save_or_rescue(folder, saves)
            except OSError as error:
                errors.append(error)
    if errors:
        raise errors[0]


def _save_average(run: OpenRun, seeds: list[TrialId]) -> None:
    if len(seeds) > 1 and not (average := run.folder / seeds[0].average_name).exists():
        folders = [run.folder / trial_id.name for trial_id in seeds]
        save_average(average, run.job.trial(seeds[0]), folders)
