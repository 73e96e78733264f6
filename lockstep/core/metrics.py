"""The scores that tables show, and that models can be compared on."""

from typing import NamedTuple


class Metric(NamedTuple):
    name: str  # in MLflow it follows test_ or validation_
    title: str
    form: str  # for `format`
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
# The default first. A regression's loss is not here: its formula and units depend on the config.
METRICS_BY_TASK = {
    "classification": ("accuracy", "auc", "f1", "loss"),
    "regression": ("rmse", "mae", "r2"),
}


def metric_for(setting: str, task: str) -> Metric:
    return METRICS[METRICS_BY_TASK[task][0] if setting == "auto" else setting]
