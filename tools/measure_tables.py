"""Score the default network and `experiment=strong` on public tables, for `docs/strong.md`."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import lockstep
from lockstep.app.bench import machine
from lockstep.results.run import library_versions
from tools import REFERENCE, write_json

PENGUINS_DROP = "dataset.drop=[studyName,Sample Number,Individual ID,Date Egg,Comments]"
TABLES = {  # the target column, then overrides that leave out what the published scores do
    "wine_white.csv": ["quality"],
    "auto_mpg.csv": ["mpg", "dataset.drop=name"],
    "telco_churn.csv": ["Churn", "dataset.drop=customerID"],
    "california_housing.csv": ["median_house_value"],
    "air_quality_decimal_comma.csv": ["CO(GT)", "dataset.drop=[Date,Time]", "dataset.missing=-200"],
    "penguins_raw.csv": ["Species", PENGUINS_DROP],
    "bank_marketing.parquet": ["y", "dataset.drop=duration"],
}
BUILT_IN = ("titanic", "churn", "pima", "social_ads", "breast_cancer", "digits", "diabetes")
PARTS = {  # Each takes under half an hour.
    "built-in": BUILT_IN,
    "classification": ("wine_white", "telco_churn", "penguins_raw", "bank_marketing"),
    "regression": ("auto_mpg", "california_housing", "air_quality_decimal_comma"),
}
SCORES = ["test_accuracy", "test_rmse", "test_r2"]


def table_overrides(file: Path) -> list[str]:
    """Return the overrides that load one of `TABLES`."""
    target, *others = TABLES[file.name]
    return ["dataset=file", f"dataset.path={file}", f"dataset.target={target}", *others]


def main(part: str, folder: Path) -> None:
    """Measure the tables of one of `PARTS`, and replace their entries in `tables.json`."""
    jobs = {name: [f"dataset={name}"] for name in BUILT_IN}
    jobs |= {Path(name).stem: table_overrides(folder / name) for name in TABLES}
    file = REFERENCE / "tables.json"
    for name in PARTS[part]:
        table = {
            "machine": machine.description(),
            "versions": library_versions(),
            "default": measure([*jobs[name], "impl=scratch", "split.kind=cv"]),
            "strong": measure([*jobs[name], "experiment=strong"]),
        }
        tables = json.loads(file.read_text(encoding="utf-8"))["tables"]
        write_json(file, {"tables": tables | {name: table}})


def measure(overrides: list[str]) -> dict[str, Any]:
    """Train with these overrides, and return the verdict, time, disk use and scores."""
    with TemporaryDirectory() as results:
        started = time.perf_counter()
        result = lockstep.run(overrides, results=results, figures=False)
        seconds = time.perf_counter() - started
        size = sum(file.stat().st_size for file in Path(results).rglob("*"))
    return {
        "verdict": result.verdict,
        "seconds": round(seconds),
        "megabytes": round(size / 1e6),
        "scores": result.scores.filter(SCORES).round(6).to_dict("index"),
    }


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
