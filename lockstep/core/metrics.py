"""The metrics that are shown in tables and can be used to compare models."""

from typing import NamedTuple


class Metric(NamedTuple):
    name: str  # stored with the prefix test_ or validation_
    title: str
    format_spec: str
    higher_is_better: bool

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1


METRICS = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", ".2%", True),
        Metric("auc", "AUC", ".4f", True),
        Metric("f1", "F1", ".4f", True),
        Metric("rmse", "RMSE", ".5g", False),
        Metric("mae", "MAE", ".5g", False),
        Metric("r2", "R2", ".4f", True),
        Metric("loss", "loss", ".4g", False),
    )
}
# The first is the default. Regression has no loss here, as its formula and units vary by config.
METRICS_BY_TASK = {
    "classification": ("accuracy", "auc", "f1", "loss"),
    "regression": ("rmse", "mae", "r2"),
}


def resolve_metric(setting: str, task: str) -> Metric:
    """Return the metric that `compare.metric` names, or for "auto" the task's default."""
    return METRICS[METRICS_BY_TASK[task][0] if setting == "auto" else setting]
