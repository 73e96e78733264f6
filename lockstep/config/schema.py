"""The config's keys, with their types and ranges. The defaults are in `conf/`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from lockstep_spec.spec import Activation, Precision

Count = Annotated[int, Field(gt=0)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Implementation(Section):
    target: str = Field(alias="_target_", pattern=r"^\w+(\.\w+)+$")


class Dataset(Section):
    name: Name
    task: Literal["classification", "regression"]
    target: str
    drop: list[str]


class BundledDataset(Dataset):
    source: Literal["bundled"]
    file: str
    sha256: str


class DownloadedDataset(Dataset):
    source: Literal["download"]
    file: str
    url: str
    sha256: str


class SklearnDataset(Dataset):
    source: Literal["sklearn"]
    name: Literal["breast_cancer", "wine", "digits", "diabetes"]


AnyDataset = BundledDataset | DownloadedDataset | SklearnDataset


class Model(Section):
    name: Name
    hidden: list[Count]
    activation: Activation | list[Activation]

    @property
    def activations(self) -> list[Activation]:
        if isinstance(self.activation, list):
            return self.activation
        return [self.activation] * len(self.hidden)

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
    name: Literal["momentum"]
    lr: Positive
    momentum: Fraction


class Adam(Section):
    name: Literal["adam"]
    lr: Positive
    beta1: Fraction
    # Below a half, Keras' average, v += (g^2 - v)(1 - beta2), loses digits to cancellation.
    beta2: Annotated[float, Field(ge=0.5, lt=1)]
    eps: Positive


class Train(Section):
    epochs: Count
    batch_size: Count | None
    patience: Count | None
    shuffle: bool


class Split(Section):
    kind: Literal["holdout", "ordered"]
    test: Fraction
    validation: Fraction
    stratify: bool
    seed: Seed

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.test + self.validation >= 1:
            raise ValueError("split.test and split.validation together leave no rows to train on")
        return self


class Preprocess(Section):
    scale: Literal["standard", "minmax", "robust", "none"]


class Config(Section):
    impl: dict[Name, Implementation] = Field(min_length=1)
    dataset: AnyDataset = Field(discriminator="source")
    model: Model
    optimizer: SGD | Momentum | Adam = Field(discriminator="name")
    train: Train
    split: Split
    preprocess: Preprocess
    seed: Seed
    precision: Precision
    threads: Count
    results: str = Field(min_length=1)

    @model_validator(mode="after")
    def _can_stop_early(self) -> Self:
        if self.train.patience and not self.split.validation:
            raise ValueError("train.patience needs validation rows, but split.validation is 0")
        return self

    def settings(self) -> dict[str, Any]:
        """What makes the job: everything but who trains it and where the results go."""
        return self.model_dump(exclude={"impl", "results"})


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys, joined with dots as on the command line."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
