"""Addresses that open MLflow's UI on the latest comparison, with no clicking.

The default table shows neither scores nor verdicts, so these use saved views: experiment tags
that hold the UI's state as JSON.
"""

import json
import time
from typing import Any
from urllib.parse import quote, urlencode

from mlflow.entities import Run

from lockstep.reporting.tracking.store import Store

# Not the weight gap: a narrow column cuts off its exponent, and 2.7e-16 would read as 2.7.
COLUMNS = ("test_accuracy", "test_rmse", "time_train_s", "time_compile_s", "time_import_s")
CURVES = ("train_loss", "val_loss", "log10_weight_gap", "train_accuracy", "val_accuracy")


def latest_pages(store: Store) -> dict[str, str]:
    """Each page's title and its address after the server's. Empty if nothing has been logged."""
    newest = store.newest("tags.comparison != ''")
    if newest is None:
        return {}
    compared = store.newest("tags.comparison != '' AND tags.weight_gap_to != ''") or newest
    pages = {
        "Scores": _save_view(store, compared, "scores", "TABLE", _table(compared)),
        "Curves": _save_view(store, compared, "curves", "CHART", _charts(compared)),
    }
    if newest.data.tags["comparison"] != compared.data.tags["comparison"]:
        info = newest.info
        pages["A later run, not compared"] = (
            f"/#/experiments/{info.experiment_id}/runs/{info.run_id}"
        )
    return pages


def _table(run: Run) -> dict[str, Any]:
    metrics = [f"metrics.`{name}`" for name in COLUMNS if name in run.data.metrics]
    columns = ["tags.`verdict`", *metrics]
    return {
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": dict.fromkeys(metrics, 125),
    }


def _charts(run: Run) -> dict[str, Any]:
    section = {"uuid": "curves", "name": "Curves, by epoch", "display": True, "isReordered": True}
    layout = {"columns": 2, "cardHeight": 420}
    charts = [
        {"uuid": name, "type": "LINE", "metricKey": name, "metricSectionId": "curves"}
        | {"xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear"}
        | {"lineSmoothness": 0, "runsCountToCompare": 10, "isGenerated": False, "deleted": False}
        for name in CURVES
        if name in run.data.metrics
    ]
    return {
        "compareRunCharts": charts,
        "compareRunSections": [section | layout],
        "isAccordionReordered": True,
    }


def _save_view(store: Store, run: Run, name: str, mode: str, state: dict[str, Any]) -> str:
    key, experiment = f"lockstep-{name}", run.info.experiment_id
    search = {"searchFilter": f"tags.comparison = '{run.data.tags['comparison']}'"}
    order = {"orderByKey": "attributes.start_time", "orderByAsc": True}
    view = {
        "name": f"Latest comparison: {name}",
        "createdAt": int(time.time() * 1000),
        "state": json.dumps(search | order | state),
    }
    store.client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{key}", json.dumps(view))
    query = {"workflowType": "machine_learning", "viewStateShareKey": key, "compareRunsMode": mode}
    return f"/#/experiments/{experiment}/runs?{urlencode(query, quote_via=quote)}"
