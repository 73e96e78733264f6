"""Loading tables: from the package, scikit-learn, a download or the user's own file."""

import hashlib
import io
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lockstep.config.schema import (
    BuiltInDataset,
    BundledDataset,
    Config,
    DownloadedDataset,
    FileDataset,
    SklearnDataset,
    SyntheticDataset,
)
from lockstep.errors import BadInput, root_cause
from lockstep.tables.examples import Examples, built_in_examples


class LoadedTable(NamedTuple):
    frame: pd.DataFrame
    sha256: str


def load_examples(config: Config, downloads: Path) -> Examples:
    """Load the config's data set as features and a target. Downloads are kept in `downloads`."""
    dataset, group = config.dataset, config.split.group
    if isinstance(dataset, FileDataset):
        from lockstep.tables.schema.infer import infer_examples

        return infer_examples(dataset, group)
    return built_in_examples(*load_table(dataset, downloads), dataset, group)


def load_table(dataset: BuiltInDataset, downloads: Path) -> LoadedTable:
    """Load a built-in data set. Raise `BadInput` if its file is not the published one."""
    if isinstance(dataset, SyntheticDataset):
        return _synthetic_table(dataset)
    if isinstance(dataset, SklearnDataset):
        import sklearn.datasets

        frame = getattr(sklearn.datasets, f"load_{dataset.name}")(as_frame=True).frame
        content = frame.to_csv(lineterminator="\n").encode()
        return LoadedTable(frame, hashlib.sha256(content).hexdigest())
    if isinstance(dataset, DownloadedDataset):
        path = _find_or_download(dataset, downloads)
    else:
        path = Path(__file__).parent / dataset.file
    try:
        content = path.read_bytes()
    except OSError as error:
        raise BadInput(f"Can't read {path}: {error.strerror}.") from None
    if (sha256 := hashlib.sha256(content).hexdigest()) != dataset.sha256:
        origin = dataset.url if isinstance(dataset, DownloadedDataset) else "a fresh install"
        raise BadInput(
            f"{path} is not the published {dataset.name} file: its SHA-256 is {sha256}, not "
            f"{dataset.sha256}. Saving it from an editor or a spreadsheet is enough to change "
            f"that. Replace it with the file from {origin}"
        )
    return LoadedTable(_parse_csv(content, dataset), sha256)


def _parse_csv(content: bytes, dataset: BundledDataset | DownloadedDataset) -> pd.DataFrame:
    """Parse a data set's file. Without a header, the last column is the target."""
    frame = pd.read_csv(
        io.BytesIO(content),
        header=0 if dataset.header else None,
        compression="gzip" if dataset.file.endswith(".gz") else None,
        converters={dataset.text: str} if dataset.text else None,  # The text "NA" is not missing.
    )
    if not dataset.header:
        frame.columns = [*map(str, frame.columns[:-1]), dataset.target]
    return frame


def _synthetic_table(dataset: SyntheticDataset) -> LoadedTable:
    """Generate normally distributed columns, and a noisy class from a small random network."""
    random = np.random.default_rng(0)
    weight = random.normal(0, 2 / dataset.columns**0.5, (8, dataset.columns))
    columns = random.normal(size=(dataset.columns, dataset.rows))  # the layout that pandas keeps
    score = random.normal(0, 0.5, dataset.rows)
    for unit in weight:
        score += np.tanh(unit @ columns)
    frame = pd.DataFrame(columns.T, copy=False).add_prefix("x").assign(y=(score > 0).astype(int))
    digest = hashlib.sha256(columns.data)
    digest.update((score > 0).data)
    return LoadedTable(frame, digest.hexdigest())


def _find_or_download(dataset: DownloadedDataset, downloads: Path) -> Path:
    """Return the data set's file from $LOCKSTEP_DATA or `downloads`, or else download it."""
    data_folder = os.environ.get("LOCKSTEP_DATA")
    for folder in [Path(data_folder).expanduser(), downloads] if data_folder else [downloads]:
        if (folder / dataset.file).exists():
            return folder / dataset.file

    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(dataset.url, dataset.sha256, dataset.file, downloads))
    except (OSError, ValueError) as error:
        raise BadInput(
            f"Can't download the {dataset.name} data: {root_cause(error)}.\n"
            f"Get {dataset.url}\n"
            f"and save it as {downloads / dataset.file}, or save it as {dataset.file} in any "
            "folder and set LOCKSTEP_DATA to that folder."
        ) from None
