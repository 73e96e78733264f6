"""Time predicting, reading a wide table and refusing a large one, beside the usual ways.

This needs Linux, about 1 GB of disk and an otherwise idle machine.
"""

import gc
import pickle
import struct
import subprocess
import sys
import time
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from lockstep.app.bench.measurements import median_and_range
from lockstep.app.pipeline.task import JobFactory
from lockstep.config.launch import Command
from lockstep.core.limits import MAX_BYTES, MAX_CELLS, MAX_COLUMNS
from tools import ROOT, RUN_PY
from tools.footprint import measure_footprint
from tools.rivals.encode import column_transformer

TARGET, HIDDEN = "Churn", 64
TRAINING_ROWS, PREDICTED_ROWS = 7000, 200_000
WIDE_ROWS, WIDE_NUMBERS, WIDE_CATEGORIES = 5000, 1900, 100
REFUSE = """
import contextlib, io, sys
from lockstep.app.cli.main import main
with contextlib.redirect_stderr(io.StringIO()) as error:
    status = main(sys.argv[1:])
assert status == 2 and "limit" in error.getvalue(), error.getvalue()
"""


def measure(folder: Path, repeats: int) -> dict[str, Any]:
    """Generate the tables in the folder, and return the measurements as JSON data."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    wide, size = folder / "wide.csv", {"columns": WIDE_NUMBERS + WIDE_CATEGORIES}
    _wide_table().to_csv(wide, index=False)
    encoding = _side_by_side(
        lambda: _time_in_new_process("tools.measure_predict", "time_encoding", wide, TARGET),
        lambda: _time_in_new_process("tools.rivals.encode", "time_encoding", wide, TARGET),
        repeats,
    )
    return {
        "predict": {"rows": PREDICTED_ROWS} | _measure_predict(folder, repeats),
        "encode": {"rows": WIDE_ROWS} | size | encoding,
        "one_row": size | _measure_one_row(wide, repeats),
        "refusals": _measure_refusals(folder, repeats),
    }


def time_encoding(file: str, target: str) -> float:
    """Return the seconds that training takes to read, check, split and encode the file."""
    [config] = Command(_dataset(Path(file), target)).configs
    gc.freeze()  # as the command does after its imports
    started = time.perf_counter()
    JobFactory(Path(file).parent).job(config).folds.prepare(0, config)
    return time.perf_counter() - started


def time_one_row(model_folder: str, file: str) -> float:
    """Return the median seconds in which the MLflow model answers the file's first row."""
    import lockstep.reporting.tracking  # noqa: F401  (It turns off MLflow's telemetry.)

    # isort: split
    from mlflow import pyfunc

    model, row = pyfunc.load_model(model_folder), pd.read_csv(file, nrows=1).drop(columns=TARGET)
    times = []
    with warnings.catch_warnings(action="ignore"):  # The row has missing values.
        for _ in range(21):
            started = time.perf_counter()
            model.predict(row)
            times.append(time.perf_counter() - started)
    return median(times)


def _measure_predict(folder: Path, repeats: int) -> dict[str, Any]:
    """Time the `predict` command, and a script that loads a scikit-learn pipeline."""
    training, new, pipeline_file = (folder / name for name in ("train.csv", "new.csv", "mlp.pkl"))
    table = _customers(TRAINING_ROWS, seed=0)
    table.to_csv(training, index=False)
    _customers(PREDICTED_ROWS, seed=1).drop(columns=TARGET).to_csv(new, index=False)
    results = _train(training)
    inputs = table.drop(columns=["customerID", TARGET])
    network = MLPClassifier([HIDDEN], max_iter=1, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # One epoch doesn't converge.
        pipeline = make_pipeline(column_transformer(inputs), network).fit(inputs, table[TARGET])
    pipeline_file.write_bytes(pickle.dumps(pipeline))

    def time_command(*arguments: object) -> float:
        (out := folder / "out.csv").unlink(missing_ok=True)
        started = time.perf_counter()
        _run(*arguments, out)
        return time.perf_counter() - started

    return _side_by_side(
        lambda: time_command(RUN_PY, "predict", "latest", new, "--results", results, "--out"),
        lambda: time_command(ROOT / "tools/rivals/predict.py", pipeline_file, new),
        repeats,
    )


def _measure_one_row(file: Path, repeats: int) -> dict[str, Any]:
    model = file.with_name("wide_model")
    _run(RUN_PY, "export", "latest", "--results", _train(file), "--out", model)
    arguments = ("tools.measure_predict", "time_one_row", model, file)
    return {"seconds": median_and_range(_time_in_new_process(*arguments) for _ in range(repeats))}


def _measure_refusals(folder: Path, repeats: int) -> dict[str, Any]:
    """Measure the training command on tables that are just past a limit."""
    tables = {  # the file's name, its columns and rows, and the digits in each cell
        "cells": ("cells.csv", 100, MAX_CELLS // 100 + 10_000, 3),
        "bytes": ("bytes.csv.gz", 100, MAX_BYTES // 1000 + 10_000, 9),
        "columns": ("columns.csv", MAX_COLUMNS + 1, 5000, 3),
    }
    measurements = {}
    for limit, (name, *shape) in tables.items():
        _write_large_table(file := folder / name, *shape)
        words = [*_dataset(file), "impl=scratch", f"results={folder / 'refused'}"]
        rounds = [measure_footprint("-c", REFUSE, *words) for _ in range(repeats)]
        measurements[limit] = {
            "file": name,
            "file_bytes": file.stat().st_size,
            "seconds": median_and_range(one.seconds for one in rounds),
            "megabytes": median_and_range(one.total_megabytes for one in rounds),
        }
        file.unlink()
    return measurements


def _side_by_side(
    ours: Callable[[], float], usual: Callable[[], float], repeats: int
) -> dict[str, Any]:
    """Alternate two timed functions, and take the ratio of their times within each round."""
    rounds = [(ours(), usual()) for _ in range(repeats)]
    return {
        "seconds": median_and_range(seconds for seconds, _ in rounds),
        "usual_seconds": median_and_range(seconds for _, seconds in rounds),
        "speedup": median_and_range(usual_seconds / seconds for seconds, usual_seconds in rounds),
    }


def _time_in_new_process(module: str, function: str, *arguments: object) -> float:
    """Call a function that times itself, so that its imports don't count."""
    return float(
        _run("-c", f"import sys, {module}; print({module}.{function}(*sys.argv[1:]))", *arguments)
    )


def _run(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if process.returncode:
        raise SystemExit(process.stderr)
    return process.stdout


def _dataset(file: Path, target: str = TARGET) -> list[str]:
    return ["dataset=file", f"dataset.path={file}", f"dataset.target={target}"]


def _train(file: Path) -> Path:
    """Train on the file for one epoch, and return the results folder."""
    results = file.with_name(f"{file.stem}_results")
    settings = f"impl=scratch model.hidden=[{HIDDEN}] train.epochs=1 figures=false"
    _run(RUN_PY, *_dataset(file), *settings.split(), f"results={results}")
    return results


def _customers(rows: int, seed: int) -> pd.DataFrame:
    """Return a table like a telephone company's: an identifier, 15 categories and 4 numbers."""
    random = np.random.default_rng(seed)
    levels = {
        "Partner": (5, ["Yes", "No"]),
        "Service": (8, ["Yes", "No", "No internet service"]),
        "Contract": (1, ["Month-to-month", "One year", "Two year"]),
        "Payment": (1, ["Electronic check", "Mailed check", "Bank transfer", "Card, automatic"]),
    }
    table = pd.DataFrame({"customerID": [f"{row:07}-C{seed}" for row in range(rows)]})
    for name, (count, labels) in levels.items():
        for number in range(count):
            table[f"{name}{number}"] = random.choice(labels, rows)
    months, monthly = random.integers(1, 73, rows), random.uniform(18, 120, rows).round(2)
    total = (months * monthly * random.normal(1, 0.02, rows)).round(2)
    return table.assign(
        Senior=random.integers(0, 2, rows),
        Months=months,
        Monthly=monthly,
        Total=np.where(random.random(rows) < 0.01, np.nan, total),
        **{TARGET: np.where(monthly - months + random.normal(0, 30, rows) > 50, "Yes", "No")},
    )


def _wide_table() -> pd.DataFrame:
    """Return numbers and categories, with missing values in a tenth of the numeric columns."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(WIDE_ROWS, WIDE_NUMBERS)).round(4)
    target = np.where(numbers[:, 1] + random.normal(size=WIDE_ROWS) > 0, "Yes", "No")
    numbers[:, ::10][random.random(numbers[:, ::10].shape) < 0.05] = np.nan
    labels = random.choice(["red", "green", "blue", "amber"], (WIDE_ROWS, WIDE_CATEGORIES))
    parts = [pd.DataFrame(numbers).add_prefix("x"), pd.DataFrame(labels).add_prefix("c")]
    return pd.concat([*parts, pd.Series(target, name=TARGET)], axis=1)


def _write_large_table(file: Path, columns: int, rows: int, digits: int) -> None:
    """Write the same hundred rows of random integers again and again, as text or as gzip."""
    cells = np.random.default_rng(0).integers(10 ** (digits - 1), 10**digits, (100, columns))
    header = ",".join([*(f"x{number}" for number in range(1, columns)), TARGET]) + "\n"
    block = pd.DataFrame(cells).to_csv(header=False, index=False).encode()
    parts = [header.encode(), *[block] * (rows // 100)]
    with file.open("wb") as opened:
        opened.writelines(_gzip_parts(parts) if file.suffix == ".gz" else parts)


def _gzip_parts(parts: list[bytes]) -> list[bytes]:
    """Return the parts of an ordinary gzip file, but save time by packing equal parts once."""
    packer, checksum = zlib.compressobj(wbits=-15), 0
    packed = {part: packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in set(parts)}
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    end = packer.flush() + struct.pack("<II", checksum, sum(map(len, parts)))
    return [b"\x1f\x8b\x08".ljust(10, b"\0"), *(packed[part] for part in parts), end]
