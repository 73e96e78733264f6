"""The usual way to predict for a file: `python predict.py PIPELINE.pkl NEW.csv OUT.csv`."""

import pickle
import sys
from pathlib import Path

import pandas as pd


def main(pipeline_file: str, file: str, out: str) -> None:
    """Write the file's columns, the predicted class and the probability of each class."""
    pipeline = pickle.loads(Path(pipeline_file).read_bytes())
    table = pd.read_csv(file)
    probabilities = pipeline.predict_proba(table)
    table["prediction"] = pipeline.classes_[probabilities.argmax(axis=1)]
    table[[f"probability_{label}" for label in pipeline.classes_]] = probabilities
    table.to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
