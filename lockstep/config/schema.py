"""The config's keys, with their types and ranges. The defaults are in `conf/`.

A validator raises `BadInput`, which pydantic lets through, so its message is shown as written.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from lockstep.config.fields import (
    Fraction,
    Name,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Section,
)
from lockstep.config.model import AnyModelConfig, DenseConfig
from lockstep.config.overrides import BASELINE_KEYS, NON_JOB_KEYS, absolute_path
from lockstep.core.devices import gpu_name, is_on_gpu
from lockstep.core.metrics import METRICS, METRICS_BY_TASK, Metric, resolve_metric
from lockstep.core.text import join_with_and, suggest
from lockstep.errors import BadInput
from lockstep_spec.schedule import Decay
from lockstep_spec.spec import Precision

Seed = Annotated[int, Field(ge=0, lt=2**32)]
# Text may be given as a number, so that a YAML file needs no quotes around a column or a marker.
Text = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
# An interpolation can make a label a number or a list, as in name=${model.hidden}.
AnyText = Annotated[str, BeforeValidator(lambda v: v if isinstance(v, dict) else _as_typed(v))]
Label = Annotated[AnyText, Field(min_length=1)]
DottedName = Annotated[str, Field(pattern=r"^\w+(\.\w+)+$")]
Device = Literal["cpu", "cuda"]
Devices = Device | Annotated[list[Device], Field(min_length=1)]

MAX_TRIALS = 10_000
MAX_IMPL_NAME_BYTES = 227  # 255 for a run folder's name, less its time and id
MAX_SYNTHETIC_VALUES = 200_000_000
OWN_TAGS = {"command", "comparison", "data_sha256", "error", "figures", "folder", "job"}
OWN_TAGS |= {"explanation", "split_sha256", "trainer", "verdict", "weight_gap_to"}
NO_NETWORK = DenseConfig(  # what stands in for the network in the baselines' job
    name="baseline",
    family="dense",
    hidden=[],
    activation="relu",
    norm="none",
    dropout=0.0,
    layers=None,
    init="zeros",
    bias_init="zeros",
    loss="auto",
)


class ImplementationConfig(Section):
    target: DottedName = Field(alias="_target_")
    native: DottedName | None = None  # the function for mode=native
    skip_if_missing: bool = Field(False, exclude=True)  # leave it out if its framework is missing
    cuda: "ImplementationConfig | None" = Field(None, exclude=True)  # what runs on a GPU instead


class DatasetConfig(Section):
    name: Name
    task: Literal["auto", "classification", "regression"]
    target: Text
    drop: list[Text]
    # These have their defaults here too, so that a user's own YAML file can leave them out.
    image: list[PositiveInt] | None = None
    text: Text | None = None
    max_words: PositiveInt = 10_000
    max_length: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_image(self) -> Self:
        if self.image is None:
            return self
        typed = f"dataset.image={_as_typed(self.image)}"
        if self.text is not None:
            raise BadInput(f"Can't use both {typed} and dataset.text. Set one of them to null.")
        if len(self.image) not in (2, 3):
            raise BadInput(f"Can't use {typed}: give [HEIGHT,WIDTH] or [HEIGHT,WIDTH,CHANNELS].")
        if len(self.image) == 3 and self.image[0] in (1, 3) and self.image[1] == self.image[2] > 4:
            raise BadInput(
                f"{typed} seems to have the channels first, but they must come last, in the data "
                "too. For an array of images, use images.transpose(0, 2, 3, 1)."
            )
        return self

    @property
    def image_axes(self) -> tuple[int, ...] | None:
        """Return an image's height, width and channels."""
        return (*self.image, 1)[:3] if self.image else None


class BundledDataset(DatasetConfig):
    source: Literal["bundled"]
    file: str
    sha256: str
    header: bool = True


class DownloadedDataset(DatasetConfig):
    source: Literal["download"]
    file: str
    url: str
    sha256: str
    header: bool = True


class SklearnDataset(DatasetConfig):
    source: Literal["sklearn"]
    name: Literal["breast_cancer", "wine", "digits", "diabetes"]


class SyntheticDataset(DatasetConfig):
    source: Literal["synthetic"]
    rows: PositiveInt
    columns: PositiveInt

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.rows * self.columns > MAX_SYNTHETIC_VALUES:
            raise BadInput(f"Lower dataset.rows times dataset.columns to {MAX_SYNTHETIC_VALUES:,}.")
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
    skip: list[PositiveInt]
    header: bool | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["day_first", "month_first", "year_first"] | None

    @model_validator(mode="before")
    @classmethod
    def _resolve_path_and_name(cls, values: Any) -> Any:
        """Name the data set after its file, and make the path absolute for a launcher's jobs."""
        if not values.get("path"):
            raise BadInput("dataset=file needs dataset.path=FILE and dataset.target=COLUMN.")
        path = absolute_path(str(values["path"]))
        name = re.sub(r"[^\w-]+", "_", path.stem).strip("_-")[:60] or "table"
        return values | {"path": str(path), "name": values.get("name") or name}


BuiltInDataset = BundledDataset | DownloadedDataset | SklearnDataset | SyntheticDataset


class SGD(Section):
    name: Literal["sgd"]
    lr: PositiveFloat


class Momentum(Section):
    name: Literal["momentum", "nesterov"]
    lr: PositiveFloat
    momentum: Fraction


class RMSprop(Section):
    name: Literal["rmsprop"]
    lr: PositiveFloat
    rho: Fraction
    eps: PositiveFloat


class AdamSettings(Section):
    lr: PositiveFloat
    beta1: Fraction
    # Below 0.5, Keras' running average, v += (g^2 - v)(1 - beta2), loses digits to cancellation.
    beta2: Annotated[float, Field(ge=0.5, lt=1)]
    eps: PositiveFloat


class Adam(AdamSettings):
    name: Literal["adam"]


class AdamW(AdamSettings):
    name: Literal["adamw"]
    weight_decay: NonNegativeFloat


class TrainConfig(Section):
    epochs: PositiveInt | None  # None: `complete_config` chooses, once the data is split
    batch_size: PositiveInt | None
    patience: PositiveInt | None
    target_loss: PositiveFloat | None
    keep: Literal["best", "last"]
    monitor: Literal["loss", "error"]
    checkpoints: Annotated[int, Field(ge=4, le=32, multiple_of=2)]
    shuffle: bool
    l1: NonNegativeFloat
    l2: NonNegativeFloat
    clip_norm: PositiveFloat | None
    class_weight: list[PositiveFloat] | Literal["balanced"] | None
    schedule: Decay
    step_epochs: PositiveInt
    step_factor: Annotated[float, Field(gt=0, le=1)]
    warmup_epochs: NonNegativeInt


class SplitConfig(Section):
    kind: Literal["holdout", "ordered", "cv"]
    folds: Annotated[int, Field(ge=2)]
    repeats: PositiveInt
    group: Text | None
    copies: Literal["auto", "together", "apart"]
    test: Fraction
    validation: Fraction
    stratify: bool
    skip: NonNegativeInt
    undersample: bool
    seed: Seed

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        key, test = ("folds", 1 / self.folds) if self.kind == "cv" else ("test", self.test)
        if test + self.validation >= 1:
            raise BadInput(f"split.{key} and split.validation together leave no rows to train on.")
        if self.kind == "ordered" and self.group is not None:
            raise BadInput("split.group needs split.kind=holdout or cv.")
        return self


class PreprocessConfig(Section):
    scale: Literal["standard", "minmax", "robust", "none"]
    scale_sparse: bool
    categories: Literal["one_hot", "ordinal"]
    pieces: NonNegativeInt
    clip: PositiveFloat | None
    mark_missing: bool


class CompareConfig(Section):
    metric: str
    margin: PositiveFloat


class Config(Section):
    """The settings of one job."""

    device: Devices = "cpu"
    impl: dict[Name, ImplementationConfig] = Field(min_length=1)
    dataset: BuiltInDataset | FileDataset = Field(discriminator="source")
    model: AnyModelConfig
    optimizer: SGD | Momentum | RMSprop | Adam | AdamW = Field(discriminator="name")
    train: TrainConfig
    split: SplitConfig
    preprocess: PreprocessConfig
    compare: CompareConfig
    seed: Seed
    seeds: PositiveInt
    ensemble: bool
    baselines: bool
    importance: bool
    mode: Literal["matched", "native"]
    precision: Precision
    threads: PositiveInt
    figures: bool | Literal["all"]
    rerun: bool
    results: str = Field(min_length=1)
    name: Label | None
    tags: dict[Text, AnyText]
    mlflow_experiment: Label | None

    @field_validator("impl")
    @classmethod
    def _place_on_devices(
        cls, impls: dict[str, ImplementationConfig], info: ValidationInfo
    ) -> dict[str, ImplementationConfig]:
        """Give each implementation that can use a GPU a run on each device that is asked for."""
        asked = info.data.get("device", "cpu")
        devices = asked if isinstance(asked, list) else [asked]
        if "cuda" not in devices:
            return impls
        placed = {name: impl for name, impl in impls.items() if "cpu" in devices or not impl.cuda}
        placed |= {gpu_name(name): impl.cuda for name, impl in impls.items() if impl.cuda}
        if not any(map(is_on_gpu, placed)):
            raise BadInput(
                f"Can't use device=cuda: {join_with_and(list(impls))} can train only on the CPU. "
                "Choose impl=torch or impl=jax."
            )
        return placed

    @field_validator("tags", mode="before")
    @classmethod
    def _check_tags(cls, tags: Any) -> Any:
        """Check the tags' keys. Hydra reads `+tags.git.branch=main` as a nested dict."""
        if not isinstance(tags, dict):
            return tags
        for key in (tags := flatten(tags)):
            if not re.fullmatch(r"(?=.{1,250}$)\w[\w -]*(\.\w[\w -]*)*", key):
                raise BadInput(
                    f"Can't use the tag {key}. Use letters, digits, spaces, _, - and dots."
                )
            if key in OWN_TAGS or key.startswith("version."):
                raise BadInput(f"Lockstep sets the tag {key} itself. Choose another name for it.")
        return tags

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        for name, impl in self.impl.items():
            if len(name.encode()) > MAX_IMPL_NAME_BYTES:
                raise BadInput(
                    f"The name impl.{name[:20]}... is too long for a folder's name. "
                    f"Choose one of at most {MAX_IMPL_NAME_BYTES} bytes."
                )
            if self.mode == "native" and not impl.native:
                raise BadInput(f"{name} can't run with mode=native: it has no impl.{name}.native.")
        if self.train.epochs and self.train.warmup_epochs > self.train.epochs:
            raise BadInput(f"train.warmup_epochs is more than train.epochs, {self.train.epochs}.")
        if self.train.patience and not self.split.validation:
            raise BadInput("train.patience needs validation rows, but split.validation is 0.")
        splits = self.split.folds * self.split.repeats if self.split.kind == "cv" else 1
        if (trials := splits * self.seeds) > MAX_TRIALS:
            raise BadInput(
                f"The seeds and folds make {trials:,} trials. The limit is {MAX_TRIALS:,}."
            )
        if self.seed + self.seeds > 2**32:
            raise BadInput(f"seed and seeds go past the largest seed, {2**32 - 1}. Lower seed.")

        metric, task = self.compare.metric, self.dataset.task
        if self.split.group == self.dataset.target:
            raise BadInput("split.group names the target column. Group by another column.")
        if metric not in (choices := ["auto", *METRICS_BY_TASK.get(task, METRICS)]):
            hint, condition = suggest(metric, choices), "" if task == "auto" else f" for {task}"
            raise BadInput(f"There is no compare.metric={metric}{condition}. {hint}")
        if task == "auto" and self.dataset.source != "file":
            raise BadInput("dataset.task=auto is for dataset=file. Leave it out.")
        return self

    @property
    def metric(self) -> Metric:
        """Return the metric that ranks runs. The task must no longer be "auto"."""
        return resolve_metric(self.compare.metric, self.dataset.task)

    @property
    def targets(self) -> dict[str, str]:
        """Return each implementation's trainer class, or its function if the mode is native."""
        return {
            name: impl.native if self.mode == "native" and impl.native else impl.target
            for name, impl in self.impl.items()
        }

    def settings(self) -> dict[str, Any]:
        """Return the values that define the job."""
        return self.model_dump(exclude=set(NON_JOB_KEYS))

    def for_baselines(self) -> "Config":
        """Return the baselines' config: no pieces, no clipping and no averaging over seeds.

        Its model is dense, whatever the job's is, so the baselines get pixels as plain columns.
        """
        preprocess = self.preprocess.model_copy(update={"pieces": 0, "clip": None})
        seeds = 1 if self.ensemble else self.seeds
        return self.model_copy(
            update={"model": NO_NETWORK, "preprocess": preprocess, "seeds": seeds}
        )

    def baseline_settings(self) -> dict[str, Any]:
        """Return the values that define the baselines' job."""
        return self.model_dump(include=set(BASELINE_KEYS))


def _as_typed(value: Any) -> str:
    """Return a value as it would be written in an override."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return a nested dict as a flat one, with dotted keys as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
