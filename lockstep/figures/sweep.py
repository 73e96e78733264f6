"""The jobs of a small sweep, side by side."""

from matplotlib.figure import Figure

from lockstep.comparison.verdict import listed
from lockstep.figures.canvas import PALETTE, canvas, count_along_x, legend, plain
from lockstep.runs.run import Run

MOST_JOBS = len(PALETTE)


def sweep_curves(dataset: str, runs: list[Run]) -> Figure:
    """One run of each job: their losses, and how long each took to reach `train.target_loss`."""
    settings = [run.attempt.settings["train"] for run in runs]
    unit = "epoch" if any(train["batch_size"] for train in settings) else "step"
    targets = {train["target_loss"] for train in settings} - {None}
    titles = {"train_loss": "Training loss", "val_loss": "Validation loss"}
    curves = [curve for curve in titles if any(curve in run.history.curves for run in runs)]
    curves = curves or ["train_loss"]  # empty, if every job diverged at once
    title = f"{dataset}: the jobs of a sweep, in {listed([*dict.fromkeys(r.impl for r in runs)])}"
    figure, panels = canvas(title, len(curves) + bool(targets))

    shared = set.intersection(*(set(run.attempt.overrides) for run in runs))
    labels = [plain(" ".join(o for o in run.attempt.overrides if o not in shared)) for run in runs]
    for axes, curve in zip(panels, curves, strict=False):
        for run, label, color in zip(runs, labels, PALETTE, strict=False):
            if curve in (found := run.history.curves):
                axes.plot(found["epoch"], found[curve], ".-", c=color, markevery=[-1], label=label)
        axes.set_title(titles[curve])
        count_along_x(axes, unit)

    if targets:
        for target in targets:
            panels[0].axhline(target, color="0.6", linewidth=1, label="target loss")
        epochs = [run.history.best.get("epochs_to_target", 0) for run in runs]
        bars = panels[-1].barh(range(len(runs)), epochs, color=PALETTE)
        panels[-1].bar_label(bars, fmt=lambda n: f"{n:,.0f}" if n else "not reached", padding=3)
        panels[-1].set(title=f"{unit.title()}s to reach the target loss", yticks=[])
        panels[-1].set(xlim=(0, 1.15 * max(1, *epochs)), ylim=(len(runs) - 0.5, -0.5))
        count_along_x(panels[-1], unit)
    legend(figure, columns=max(1, int(11 * figure.get_figwidth()) // (max(map(len, labels)) + 9)))
    return figure
