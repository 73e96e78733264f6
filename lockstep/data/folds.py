"""A table and its splits: a single one, or with cross-validation one for each fold."""

import hashlib

import pandas as pd

from lockstep.config.schema import Config, PreprocessConfig, SplitConfig
from lockstep.core.arrays import PreparedData
from lockstep.data.fitting_texts import describe_texts
from lockstep.data.leakage import drop_copies, find_copies, time_order_warnings
from lockstep.data.prepare import prepare_split, takes_images
from lockstep.data.split import SplitIndices, Splitter
from lockstep.errors import BadInput
from lockstep.models.encoding import Encoding
from lockstep.models.texts import TextEncoding
from lockstep.tables.examples import Examples


class Folds:
    """The splits of a table. Raises `BadInput` if the table can't be split as the config says."""

    def __init__(self, examples: Examples, config: Config) -> None:
        split, is_user_file = config.split, config.dataset.source == "file"
        self.examples, self._copy_ids = examples, None
        self._cache: dict[tuple[int, PreprocessConfig, bool], tuple[PreparedData, Encoding]] = {}
        messages: list[str] = []
        group_copies = split.copies == "together" or (split.copies == "auto" and is_user_file)
        if group_copies and examples.groups is None:  # the user's own groups take precedence
            self._copy_ids, messages = find_copies(examples, split)
        self.indices = self._split(split, lenient=is_user_file)
        if not is_user_file:  # only a user's own table is commented on
            messages = []
        elif split.kind != "ordered":
            messages += time_order_warnings(examples)
        if examples.layout.text:
            _, encoding = self.prepare(0, config)
            assert isinstance(encoding, TextEncoding)
            messages += describe_texts(encoding, examples.features, len(self.indices) > 1)
        self.decisions = examples.decisions + messages
        self.stored_decisions = examples.stored_decisions + messages
        hashes = "".join(indices.sha256 for indices in self.indices)
        self.sha256 = (
            hashes if len(self.indices) == 1 else hashlib.sha256(hashes.encode()).hexdigest()
        )

    def prepare(self, fold: int, config: Config) -> tuple[PreparedData, Encoding]:
        """Return a fold's arrays and encoding. To save memory, only the latest fold is cached."""
        if (key := (fold, config.preprocess, takes_images(config))) not in self._cache:
            self._cache.clear()
            distinct_train = drop_copies(self.indices[fold].train, self._copy_ids)
            self._cache[key] = prepare_split(
                self.examples, self.indices[fold], distinct_train, config
            )
        return self._cache[key]

    def _split(self, split: SplitConfig, lenient: bool) -> list[SplitIndices]:
        """Split the rows that have a target, and return their positions in the whole table."""
        examples, labelled, groups = self.examples, self.examples.labelled_rows, None
        if examples.groups is not None:
            column = examples.groups.iloc[labelled]
            if column.hasnans:
                raise BadInput(
                    f"The group column {column.name} is missing in {column.isna().sum()} rows. "
                    "Fill them in, or set split.group to another column."
                )
            groups = pd.factorize(column, sort=True)[0]
        actual = examples.actual[labelled]
        classes = actual if examples.target.classes else None
        copy_ids = None if self._copy_ids is None else self._copy_ids[labelled]
        splits = Splitter(split, len(actual), classes, groups, lenient, copy_ids)
        if examples.labelled is None:
            return list(splits)
        return [SplitIndices(*(examples.labelled[rows] for rows in indices)) for indices in splits]
