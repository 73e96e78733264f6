from lockstep.reporting.figures.curves import comparison_figure as comparison_figure
