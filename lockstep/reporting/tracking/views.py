"""Links that open MLflow's UI directly on the latest comparison or sweep.

MLflow's default table shows neither scores nor verdicts, so the links use saved views. These are
experiment tags that hold the UI's state as JSON, in a format that MLflow doesn't document.
"""

import json
import time
from typing import Any
from urllib.parse import quote, urlencode

from mlflow.entities import Run

from lockstep.reporting.tracking.store import Store
from lockstep.results.storage.commands import list_commands

# The weight gap is left out: a narrow column hides its exponent, so 2.7e-16 would read as 2.7.
COLUMNS = ("test_accuracy", "test_rmse", "time_train_s", "time_compile_s", "time_import_s")
SWEEP_COLUMNS = ("validation_accuracy", "validation_rmse", *COLUMNS[:3])
MAX_COMMANDS_TRIED = 10  # refused ones have no runs
CURVES = ("train_loss", "val_loss", "log10_weight_gap", "train_accuracy", "val_accuracy")


def latest_pages(store: Store) -> dict[str, str]:
    """Save the views, and return each page's path by title. Return {} if there is no run."""
    for command in list_commands(store.results)[:MAX_COMMANDS_TRIED]:
        if runs := list(store.all_runs(query := f"tags.command = '{command.name}'")):
            if command.is_sweep or not command.finished:
                return _command_pages(store, query, runs)
            break
    newest = store.newest_run("tags.comparison != ''")
    if newest is None:
        return {}
    compared = store.newest_run("tags.comparison != '' AND tags.weight_gap_to != ''") or newest
    pages = _save_views(
        store, f"tags.comparison = '{compared.data.tags['comparison']}'", [compared]
    )
    if newest.data.tags["comparison"] != compared.data.tags["comparison"]:
        path = f"/#/experiments/{newest.info.experiment_id}/runs/{newest.info.run_id}"
        pages["A later run, not compared"] = path
    return pages


def _command_pages(store: Store, query: str, runs: list[Run]) -> dict[str, str]:
    """Return the pages for all runs of a sweep, or of a command that has not finished."""
    by_experiment: dict[str, list[Run]] = {}
    for run in runs:
        by_experiment.setdefault(run.info.experiment_id, []).append(run)
    pages: dict[str, str] = {}
    for experiment_id, its_runs in by_experiment.items():
        name = store.client.get_experiment(experiment_id).name
        suffix = f" for {name}" if len(by_experiment) > 1 else ""
        pages |= {
            title + suffix: path for title, path in _save_views(store, query, its_runs).items()
        }
    return pages


def _save_views(store: Store, query: str, runs: list[Run]) -> dict[str, str]:
    """Save a table and charts of the runs that match a query, given some or all of those runs."""
    metrics = {name for run in runs for name in run.data.metrics}
    experiment_id = runs[0].info.experiment_id
    search = {"searchFilter": query, "orderByKey": "attributes.start_time", "orderByAsc": True}
    table, charts = search | _table_state(runs, metrics), search | _chart_state(metrics)
    return {
        "Scores": _save_view(store, experiment_id, "scores", "TABLE", table),
        "Curves": _save_view(store, experiment_id, "curves", "CHART", charts),
    }


def _table_state(runs: list[Run], metrics: set[str]) -> dict[str, Any]:
    """Return the settings of MLflow's UI that show what varied, the verdict and the scores."""
    params = [f"params.`{key}`" for key in varied_params(runs)]
    names = SWEEP_COLUMNS if params else COLUMNS
    scores = [f"metrics.`{name}`" for name in names if name in metrics]
    origins = [f"attributes.`{name}`" for name in ("Dataset", "Source", "Models")]
    columns = [*params, "tags.`verdict`", *scores, *origins]
    return {
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": dict.fromkeys(params + scores, 140 if params else 125),
    }


def varied_params(runs: list[Run]) -> list[str]:
    """Return the params that differ between the networks, except those that another one decides.

    With `optimizer=sgd,adam`, for example, `optimizer.name` decides the optimizer's other params.
    """
    params = [run.data.params for run in runs if "model.name" in run.data.params]

    def count_values(*keys: str) -> int:
        return len({tuple(map(values.get, keys)) for values in params})

    def is_decided(key: str) -> bool:
        choice = f"{key.partition('.')[0]}.name"
        return key != choice and count_values(choice, key) == count_values(choice)

    keys = sorted({key for values in params for key in values}, key=lambda k: (k != "impl", k))
    return [key for key in keys if count_values(key) > 1 and not is_decided(key)]


def _chart_state(metrics: set[str]) -> dict[str, Any]:
    """Return the settings of MLflow's UI that show one chart for each curve that the runs have."""
    section = {"uuid": "curves", "name": "Curves, by epoch", "display": True, "isReordered": True}
    layout = {"columns": 2, "cardHeight": 420}
    charts = [
        {"uuid": name, "type": "LINE", "metricKey": name, "metricSectionId": "curves"}
        | {"xAxisKey": "step", "scaleType": "linear", "xAxisScaleType": "linear"}
        | {"lineSmoothness": 0, "runsCountToCompare": 10, "isGenerated": False, "deleted": False}
        for name in CURVES
        if name in metrics or name == "train_loss"  # a run that has just begun has no point yet
    ]
    return {
        "compareRunCharts": charts,
        "compareRunSections": [section | layout],
        "isAccordionReordered": True,
        "autoRefreshEnabled": True,
    }


def _save_view(
    store: Store, experiment_id: str, name: str, mode: str, state: dict[str, Any]
) -> str:
    """Save a view as a tag of the experiment, and return the path that opens it."""
    key, created_ms = f"lockstep-{name}", int(time.time() * 1000)
    view = {"name": f"Latest runs: {name}", "createdAt": created_ms, "state": json.dumps(state)}
    tag = f"mlflow.sharedViewState.{key}"
    store.client.set_experiment_tag(experiment_id, tag, json.dumps(view))
    query = {"workflowType": "machine_learning", "viewStateShareKey": key, "compareRunsMode": mode}
    return f"/#/experiments/{experiment_id}/runs?{urlencode(query, quote_via=quote)}"
