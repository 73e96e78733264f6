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
from tools.measure import REFERENCE

PENGUINS_DROP = "dataset.drop=[studyName,Sample Number,Individual ID,Date Egg,Comments]"
TABLES = {  # the target, and what its published scores leave out
    "wine_white.csv": ["quality"],
    "auto_mpg.csv": ["mpg", "dataset.drop=name"],
    "telco_churn.csv": ["Churn", "dataset.drop=customerID"],
    "california_housing.csv": ["median_house_value"],
    "air_quality_decimal_comma.csv": ["CO(GT)", "dataset.drop=[Date,Time]", "dataset.missing=-200"],
    "penguins_raw.csv": ["Species", PENGUINS_DROP],
    "bank_marketing.parquet": ["y", "dataset.drop=duration"],
}
BUILT_IN = ("titanic", "churn", "pima", "social_ads", "breast_cancer", "digits", "diabetes")
SCORES = ["test_accuracy", "test_rmse", "test_r2"]


def words_for(file: Path) -> list[str]:
    target, *others = TABLES[file.name]
    return ["dataset=file", f"dataset.path={file}", f"dataset.target={target}", *others]


def main(folder: Path) -> None:
    jobs = {name: [f"dataset={name}"] for name in BUILT_IN}
    jobs |= {Path(name).stem: words_for(folder / name) for name in TABLES}
    tables = {
        name: {
            "default": measure([*words, "impl=scratch", "split.kind=cv"]),
            "strong": measure([*words, "experiment=strong"]),
        }
        for name, words in jobs.items()
    }
    facts = {"machine": machine.description(), "versions": library_versions(), "tables": tables}
    (REFERENCE / "tables.json").write_text(json.dumps(facts, indent=1) + "\n")


def measure(words: list[str]) -> dict[str, Any]:
    with TemporaryDirectory() as results:
        started = time.perf_counter()
        found = lockstep.run(words, results=results, figures=False)
        seconds = time.perf_counter() - started
        size = sum(file.stat().st_size for file in Path(results).rglob("*"))
    return {
        "verdict": found.verdict,
        "seconds": round(seconds),
        "megabytes": round(size / 1e6),
        "scores": found.scores.filter(SCORES).round(6).to_dict("index"),
    }


if __name__ == "__main__":
    main(Path(sys.argv[1]))
