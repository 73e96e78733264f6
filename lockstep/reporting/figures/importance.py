from lockstep.reporting.figures.dataset import importance_figure as importance_figure
