"""Small sample tables, and helpers that save them and load them as a user's file."""

import shlex

import numpy as np
import pandas as pd
from support import job_for


def customers(rows=120, seed=0):
    """Return a table with a column of each kind, missing values, negatives and thousands."""
    random = np.random.default_rng(seed)
    balance = random.normal(800, 1500, rows).round(2)
    plan = random.choice(["Basic", "Plus", "Größe, XL"], rows)
    leaves = balance + 1000 * (plan == "Basic") + random.normal(0, 900, rows) > 1200
    days = pd.to_timedelta(random.integers(0, 700, rows), "D")
    return pd.DataFrame(
        {
            "customer id": [f"C{number:04}" for number in range(rows)],
            "Balance (€)": balance,
            "Age": np.where(np.arange(rows) % 9 == 4, np.nan, random.integers(18, 80, rows)),
            "Plan": plan,
            "Joined": (pd.Timestamp("2021-01-01") + days).strftime("%Y-%m-%d"),
            "Churn": np.where(leaves, "Yes", "No"),
        }
    )


def saved(folder, content, name="table.csv"):
    """Write text, bytes, or a DataFrame in the format of the name's suffix. Return the path."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pd.DataFrame):
        method = "to_excel" if path.suffix == ".xlsx" else f"to_{path.suffix[1:]}"
        getattr(content, method)(path, index=False)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def words_for(path, *more, target="Churn"):
    return ["dataset=file", f"dataset.path={path}", f"dataset.target={target}", *more]


def line_for(path, *more, target="Churn"):
    return shlex.join(words_for(path, *more, target=target))


def examples_of(path, *more, target="Churn"):
    return job_for(words_for(path, *more, target=target)).folds.examples


def printed_decisions(examples):
    return "\n".join(examples.decisions)
