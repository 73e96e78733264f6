"""The config's keys, with their types and ranges. The defaults are in `conf/`."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from lockstep.core.limits import MAX_LAYERS, check_network_size
from lockstep.core.metrics import METRICS, METRICS_BY_TASK, Metric, metric_for
from lockstep.core.text import suggest
from lockstep_spec.schedule import BiasInit, Decay, Init
from lockstep_spec.spec import Loss, Norm, Precision
from scratch_impl.activations import ACTIVATIONS

Count = Annotated[int, Field(gt=0)]
Whole = Annotated[int, Field(ge=0)]
Factor = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$")]
# In a YAML file, a column's number or a marker needs no quotes.
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Dotted = Annotated[str, Field(pattern=r"^\w+(\.\w+)+$")]

DEFAULT_EPOCHS = 50
MAX_TRIALS = 10_000
MAX_IMPL_NAME_BYTES = 227  # a folder's name has 255, and a run's ends in its time and its id
MAX_SYNTHETIC_VALUES = 200_000_000
# These say who trains, and what becomes of the results. Every other key is part of the job.
NON_JOB_KEYS = ("impl", "baselines", "compare", "importance", "figures", "rerun", "results")
BASELINE_KEYS = ("dataset", "split", "preprocess", "seed", "seeds", "threads")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class ImplementationConfig(Section):
    target: Dotted = Field(alias="_target_")
    native: Dotted | None = None  # the function for mode=native


class DatasetConfig(Section):
    name: Name
    task: Literal["auto", "classification", "regression"]
    target: Text
    drop: list[Text]


class BundledDataset(DatasetConfig):
    source: Literal["bundled"]
    file: str
    sha256: str


class DownloadedDataset(DatasetConfig):
    source: Literal["download"]
    file: str
    url: str
    sha256: str


class SklearnDataset(DatasetConfig):
    source: Literal["sklearn"]
    name: Literal["breast_cancer", "wine", "digits", "diabetes"]


class SyntheticDataset(DatasetConfig):
    source: Literal["synthetic"]
    rows: Count
    columns: Count

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.rows * self.columns > MAX_SYNTHETIC_VALUES:
            raise ValueError(
                f"dataset.rows times dataset.columns is at most {MAX_SYNTHETIC_VALUES:,}"
            )
        return self


class FileDataset(DatasetConfig):
    source: Literal["file"]
    path: Text
    positive: Text | None
    keep: list[Text]
    categorical: list[Text]
    numeric: list[Text]
    missing: list[Text]
    sheet: Text | None
    encoding: Text | None
    separator: Literal["comma", "semicolon", "tab", "pipe", "space"] | None
    skip: list[Count]
    header: bool | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["day_first", "month_first", "year_first"] | None

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_file(cls, values: Any) -> Any:
        """The path is made absolute, since a launcher's jobs may start in another folder."""
        if not values.get("path"):
            raise ValueError("dataset=file needs dataset.path=FILE and dataset.target=COLUMN")
        path = Path(os.path.expanduser(str(values["path"]))).absolute()  # noqa: PTH111
        name = re.sub(r"[^\w-]+", "_", path.stem).strip("_-")[:60] or "table"
        return values | {"path": str(path), "name": values.get("name") or name}


BuiltInDataset = BundledDataset | DownloadedDataset | SklearnDataset | SyntheticDataset


class ModelConfig(Section):
    name: Name
    hidden: list[Count] = Field(max_length=MAX_LAYERS)
    activation: str | list[str]
    norm: Norm
    dropout: Fraction
    init: Init
    bias_init: BiasInit
    loss: Literal["auto", Loss]

    @property
    def activations(self) -> list[str]:
        if isinstance(self.activation, list):
            return self.activation
        return [self.activation] * len(self.hidden)

    @model_validator(mode="after")
    def _known_activations(self) -> Self:
        """The hand-written table is the list of names, so a new entry there needs nothing here."""
        for name in self.activation if isinstance(self.activation, list) else [self.activation]:
            if name not in ACTIVATIONS:
                hint = suggest(name, list(ACTIVATIONS))
                raise ValueError(f"There is no model.activation={name}. {hint}")
        return self

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        check_network_size([1, *self.hidden, 1])
        return self

    @model_validator(mode="after")
    def _one_for_each_layer(self) -> Self:
        if len(self.activations) != len(self.hidden):
            raise ValueError(
                f"model.activation lists {len(self.activations)} and model.hidden "
                f"{len(self.hidden)}. Give one activation, or a list with one for each hidden layer"
            )
        return self


class SGD(Section):
    name: Literal["sgd"]
    lr: Positive


class Momentum(Section):
    name: Literal["momentum", "nesterov"]
    lr: Positive
    momentum: Fraction


class RMSprop(Section):
    name: Literal["rmsprop"]
    lr: Positive
    rho: Fraction
    eps: Positive


class AdamSettings(Section):
    lr: Positive
    beta1: Fraction
    # Below a half, Keras' average, v += (g^2 - v)(1 - beta2), loses digits to cancellation.
    beta2: Annotated[float, Field(ge=0.5, lt=1)]
    eps: Positive


class Adam(AdamSettings):
    name: Literal["adam"]


class AdamW(AdamSettings):
    name: Literal["adamw"]
    weight_decay: Factor


class TrainConfig(Section):
    epochs: Count | None  # None until the size of the table is known
    batch_size: Count | None
    patience: Count | None
    target_loss: Positive | None
    keep: Literal["best", "last"]
    monitor: Literal["loss", "error"]
    checkpoints: Annotated[int, Field(ge=4, le=32, multiple_of=2)]
    shuffle: bool
    l1: Factor
    l2: Factor
    clip_norm: Positive | None
    class_weight: list[Positive] | Literal["balanced"] | None
    schedule: Decay
    step_epochs: Count
    step_factor: Annotated[float, Field(gt=0, le=1)]
    warmup_epochs: Whole

    @field_validator("class_weight", mode="wrap")
    @classmethod
    def _name_both_forms(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                f"Can't use train.class_weight={value}: give balanced, or a list with a weight "
                "above 0 for each class, such as [1,3]"
            ) from None

    @model_validator(mode="after")
    def _warms_up_in_time(self) -> Self:
        if self.epochs and self.warmup_epochs > self.epochs:
            raise ValueError("train.warmup_epochs is more than train.epochs")
        return self


class SplitConfig(Section):
    kind: Literal["holdout", "ordered", "cv"]
    folds: Annotated[int, Field(ge=2)]
    repeats: Count
    group: Text | None
    copies: Literal["auto", "together", "apart"]
    test: Fraction
    validation: Fraction
    stratify: bool
    skip: Whole
    undersample: bool
    seed: Seed

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        key, test = ("folds", 1 / self.folds) if self.kind == "cv" else ("test", self.test)
        if test + self.validation >= 1:
            raise ValueError(f"split.{key} and split.validation together leave no rows to train on")
        return self

    @model_validator(mode="after")
    def _can_keep_groups_whole(self) -> Self:
        if self.kind == "ordered" and self.group is not None:
            raise ValueError("split.group needs split.kind=holdout or cv")
        return self


class PreprocessConfig(Section):
    scale: Literal["standard", "minmax", "robust", "none"]
    scale_sparse: bool
    categories: Literal["one_hot", "ordinal"]
    pieces: Whole
    clip: Positive | None
    mark_missing: bool


class CompareConfig(Section):
    metric: str
    margin: Positive


class Config(Section):
    impl: dict[Name, ImplementationConfig] = Field(min_length=1)
    dataset: BuiltInDataset | FileDataset = Field(discriminator="source")
    model: ModelConfig
    optimizer: SGD | Momentum | RMSprop | Adam | AdamW = Field(discriminator="name")
    train: TrainConfig
    split: SplitConfig
    preprocess: PreprocessConfig
    compare: CompareConfig
    seed: Seed
    seeds: Count
    ensemble: bool
    baselines: bool
    importance: bool
    mode: Literal["matched", "native"]
    precision: Precision
    threads: Count
    figures: bool
    rerun: bool
    results: str = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _usual_epochs_for_a_built_in_data_set(cls, values: Any) -> Any:
        match values:
            case {"dataset": {"source": source}, "train": {"epochs": None}} if source != "file":
                return values | {"train": values["train"] | {"epochs": DEFAULT_EPOCHS}}
        return values

    @model_validator(mode="after")
    def _can_stop_early(self) -> Self:
        if self.train.patience and not self.split.validation:
            raise ValueError("train.patience needs validation rows, but split.validation is 0")
        return self

    @model_validator(mode="after")
    def _has_names_that_fit_a_folder(self) -> Self:
        for name in self.impl:
            if len(name.encode()) > MAX_IMPL_NAME_BYTES:
                raise ValueError(
                    f"The name of impl.{name[:20]}... is too long for its runs' folders. "
                    f"Choose one of at most {MAX_IMPL_NAME_BYTES} bytes"
                )
        return self

    @model_validator(mode="after")
    def _can_run_natively(self) -> Self:
        for name, impl in self.impl.items():
            if self.mode == "native" and not impl.native:
                raise ValueError(f"{name} can't run with mode=native: it has no impl.{name}.native")
        return self

    @model_validator(mode="after")
    def _has_few_enough_trials(self) -> Self:
        splits = self.split.folds * self.split.repeats if self.split.kind == "cv" else 1
        if splits * self.seeds > MAX_TRIALS:
            raise ValueError(
                f"The seeds and folds make {splits * self.seeds:,} trials. "
                f"A job takes at most {MAX_TRIALS:,}"
            )
        if self.seed + self.seeds > 2**32:
            raise ValueError(f"seed and seeds go past the largest seed, {2**32 - 1}")
        return self

    @model_validator(mode="after")
    def _groups_by_another_column(self) -> Self:
        if self.split.group == self.dataset.target:
            raise ValueError("split.group names the target, so no test row's value would be learnt")
        return self

    @model_validator(mode="after")
    def _has_a_metric_for_its_task(self) -> Self:
        name, task = self.compare.metric, self.dataset.task
        if name not in (choices := ["auto", *METRICS_BY_TASK.get(task, METRICS)]):
            hint, kind = suggest(name, choices), "" if task == "auto" else f" for {task}"
            raise ValueError(f"There is no compare.metric={name}{kind}. {hint}")
        return self

    @model_validator(mode="after")
    def _can_infer_its_task(self) -> Self:
        if self.dataset.task == "auto" and self.dataset.source != "file":
            raise ValueError("dataset.task=auto is for dataset=file")
        return self

    @property
    def metric(self) -> Metric:
        """Once the task is known."""
        return metric_for(self.compare.metric, self.dataset.task)

    @property
    def targets(self) -> dict[str, str]:
        """What trains, by implementation: a class, or with mode=native a function."""
        native = self.mode == "native"
        return {
            name: impl.native if native and impl.native else impl.target
            for name, impl in self.impl.items()
        }

    def settings(self) -> dict[str, Any]:
        return self.model_dump(exclude=set(NON_JOB_KEYS))

    def for_baselines(self) -> "Config":
        """They get each number as it is, and are not averaged."""
        plain = self.preprocess.model_copy(update={"pieces": 0, "clip": None})
        seeds = 1 if self.ensemble else self.seeds
        return self.model_copy(update={"preprocess": plain, "seeds": seeds})

    def baseline_settings(self) -> dict[str, Any]:
        return self.model_dump(include=set(BASELINE_KEYS))


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys, joined with dots as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
