"""From the finished runs of a job to their verdict and their figures."""

from pathlib import Path

from lockstep.comparison.overall import Comparison, TrialComparison
from lockstep.config.schema import Config
from lockstep.figures.comparison import comparison
from lockstep.figures.gallery import draw_gallery
from lockstep.figures.importance import importance_figure
from lockstep.models.importance import importance
from lockstep.pipeline.judging import judge
from lockstep.pipeline.training import Runner
from lockstep.report.progress import progress_bar
from lockstep.runs.code import source_sha256
from lockstep.runs.run import BUILT_IN, Run
from lockstep.runs.trial import Place
from lockstep.storage.comparisons import earlier_comparison, save_comparison
from lockstep.storage.histories import load_history
from lockstep.storage.models import load_model, member_folders
from lockstep.storage.runs import impls_in, runs_in
from lockstep.storage.unlogged import mark_unlogged
from lockstep.training.history import History


def with_earlier_runs(own: list[Run]) -> list[Run]:
    """Those of these that finished, and each other implementation's newest finished run of the
    job, unless its code has changed since or is gone."""
    folder, runs = own[0].folder.parent, {run.impl: run for run in own}
    for impl in set(impls_in(folder)) - runs.keys():
        run = next((run for run in runs_in(folder, impl) if run.finished), None)
        if run and run.attempt.source_sha256 == source_sha256(run.attempt.target):
            runs[impl] = run
    order = [*BUILT_IN, *sorted(runs)]
    return sorted((run for run in runs.values() if run.finished), key=lambda r: order.index(r.impl))


def comparison_of(runs: list[Run], runner: Runner) -> Comparison:
    job, gallery = runner.job, runner.job.config.figures
    found = earlier_comparison(runs)
    if found and _has_all_that_is_asked(found, job.config):
        mark_unlogged(found.folder)
        return found
    growth = _importance(runs, runner) if job.config.importance else None

    def draw(folder: Path, shown: TrialComparison) -> None:
        histories, title = _histories(runs, shown.place), job.config.dataset.name
        title += f", {shown.place}" if len(job.places) > 1 else ""
        comparison(title, histories, shown).savefig(folder / "comparison.png")
        if growth:
            importance_figure(job.config.dataset.name, growth).savefig(folder / "importance.png")
        if gallery:
            draw_gallery(folder, job.trial(shown.place), histories)

    targets = {run.impl: run.attempt.target for run in runs}
    trials: list[TrialComparison] = []
    with progress_bar(f"Comparing{runner.position}") as progress:

        def within_trial(share: float) -> None:
            progress((len(trials) + share) / len(job.places))

        for place in job.places:
            histories = _histories(runs, place)
            trials.append(judge(job.trial(place), histories, targets, runner.workers, within_trial))
    with progress_bar(f"Drawing{runner.position}"):
        return save_comparison(runs, trials, gallery, growth, draw)


def _has_all_that_is_asked(found: Comparison, config: Config) -> bool:
    lacks_figures = config.figures and not found.gallery
    return not (lacks_figures or (config.importance and found.importance is None))


def _importance(runs: list[Run], runner: Runner) -> dict[str, float]:
    """Of the first run that has a model."""
    job, run = runner.job, next(filter(member_folders, runs), None)
    if run is None or not (job.first.data.test or job.first.data.validation):
        return {}
    splits = job.splits.values()
    with progress_bar(f"Shuffling columns{runner.position}"):
        return importance(
            (job.trial(each[0]).data, load_model(run, each).members) for each in splits
        )


def _histories(runs: list[Run], place: Place) -> dict[str, History]:
    return {run.impl: load_history(run.folder / place.name) for run in runs}
