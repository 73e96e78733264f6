"""One trial's verdict, from its histories and, if those part, from the workers."""

from collections.abc import Callable

from lockstep.training.history import History
from lockstep.training.trial import Trial
from lockstep.training.workers.pool import WorkerPool
from lockstep.training.workers.remote import RemoteTrainer
from lockstep.verdict.compare import compare
from lockstep.verdict.overall import TrialComparison
from lockstep.verdict.recorded import largest_weight_gap, weight_gaps, weight_limits
from lockstep_spec import Spec, Trainer


def compare_trial(
    trial: Trial,
    histories: dict[str, History],
    targets: dict[str, str],
    workers: WorkerPool,
    progress: Callable[[float], None] = lambda share: None,
) -> TrialComparison:
    def open_trainers(spec: Spec) -> dict[str, Trainer]:
        started = {impl: workers.get(impl, targets[impl], trial.config.threads) for impl in targets}
        return {
            impl: RemoteTrainer(started[impl], spec, histories[impl].stack_index)
            for impl in started
        }

    return TrialComparison(
        trial_id=trial.trial_id,
        verdict=compare(trial, histories, open_trainers, progress),
        gaps=weight_gaps(histories),
        largest_gap=largest_weight_gap(histories.values()),
        limits=weight_limits(next(iter(histories.values()))),
        steps_per_epoch=trial.plan().steps_per_epoch,
    )
