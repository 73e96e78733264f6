"""Links that open MLflow's UI directly on the latest comparison.

MLflow's default table shows neither scores nor verdicts, so the links use saved views. These are
experiment tags that hold the UI's state as JSON, in a format that MLflow doesn't document.
"""

import json
import time
from typing import Any
from urllib.parse import quote, urlencode

from mlflow.entities import Run

from lockstep.reporting.tracking.store import Store

# The weight gap is left out: a narrow column hides its exponent, so 2.7e-16 would read as 2.7.
COLUMNS = ("test_accuracy", "test_rmse", "time_train_s", "time_compile_s", "time_import_s")
CURVES = ("train_loss", "val_loss", "log10_weight_gap", "train_accuracy", "val_accuracy")


def latest_pages(store: Store) -> dict[str, str]:
    """Save the views, and return each page's path by title. Return {} if no run has a verdict."""
    newest = store.newest_run("tags.comparison != ''")
    if newest is None:
        return {}
    compared = store.newest_run("tags.comparison != '' AND tags.weight_gap_to != ''") or newest
    pages = {
        "Scores": _save_view(store, compared, "scores", "TABLE", _table_state(compared)),
        "Curves": _save_view(store, compared, "curves", "CHART", _chart_state(compared)),
    }
    if newest.data.tags["comparison"] != compared.data.tags["comparison"]:
        path = f"/#/experiments/{newest.info.experiment_id}/runs/{newest.info.run_id}"
        pages["A later run, not compared"] = path
    return pages


def _table_state(run: Run) -> dict[str, Any]:
    metrics = [f"metrics.`{name}`" for name in COLUMNS if name in run.data.metrics]
    columns = ["tags.`verdict`", *metrics]
    return {
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": dict.fromkeys(metrics, 125),
    }


def _chart_state(run: Run) -> dict[str, Any]:
    """Return the settings of MLflow's UI that show one chart for each of the run's curves."""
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
    """Save a view of the runs in this run's comparison, and return the path that opens it."""
    key, experiment_id = f"lockstep-{name}", run.info.experiment_id
    search = {"searchFilter": f"tags.comparison = '{run.data.tags['comparison']}'"}
    order = {"orderByKey": "attributes.start_time", "orderByAsc": True}
    view = {
        "name": f"Latest comparison: {name}",
        "createdAt": int(time.time() * 1000),
        "state": json.dumps(search | order | state),
    }
    tag = f"mlflow.sharedViewState.{key}"
    store.client.set_experiment_tag(experiment_id, tag, json.dumps(view))
    query = {"workflowType": "machine_learning", "viewStateShareKey": key, "compareRunsMode": mode}
    return f"/#/experiments/{experiment_id}/runs?{urlencode(query, quote_via=quote)}"
