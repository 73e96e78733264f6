from lockstep.reporting.figures.curves import MAX_JOBS as MAX_JOBS
from lockstep.reporting.figures.curves import sweep_figure as sweep_figure
