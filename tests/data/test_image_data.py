"""Reading columns of pixels as images."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_tables import saved, words_for
from sklearn.datasets import load_digits
from support import config_for, job_for, trial_for

from lockstep.app.inputs import dataset_overrides, to_table
from lockstep.config.schema import SklearnDataset
from lockstep.errors import BadInput
from lockstep.training.job import Job
from lockstep_spec import Shape

IMAGES = np.random.default_rng(0).integers(0, 50, (60, 4, 6, 2)) * [1.0, 5.0]
IMAGES[:, 0, 0] = 0  # a constant border
IMAGES[:, 0, 1, 0] = np.arange(60) % 2  # like a category
IMAGES[:, 0, 2, 0] = np.arange(60)  # like a row number
LABELS = np.arange(60) % 3


def pixel_table(images=IMAGES):
    """The names are neither sorted nor numbered in the file's order."""
    names = [f"p{(7 * i) % 48}" for i in range(48)]
    table = pd.DataFrame(images.reshape(60, -1), columns=names)
    table.insert(5, "Churn", LABELS)
    return table


def job_on(folder, table, *words, target="Churn"):
    words = ["dataset.image=[4,6,2]", "model=cnn", *words]
    return job_for(words_for(saved(folder, table), *words, target=target))


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust", "none"])
def test_every_column_is_a_pixel_and_a_channel_is_scaled_by_its_training_rows(tmp_path, scale):
    data = job_on(tmp_path, pixel_table(), f"preprocess.scale={scale}").first_trial.data
    assert data.input_shape == Shape("image", (4, 6, 2))
    train = IMAGES[data.train.rows].reshape(-1, 2)
    low, median, high = np.percentile(train, [25, 50, 75], axis=0)
    offset, spread = {
        "standard": (train.mean(0), train.std(0)),
        "minmax": (train.min(0), np.ptp(train, axis=0)),
        "robust": (median, high - low),
        "none": (0, 1),
    }[scale]
    assert_allclose(data.test.x, (IMAGES[data.test.rows] - offset) / spread, atol=1e-12)
    assert_allclose(data.inverse_transform(data.test.x), IMAGES[data.test.rows], atol=1e-12)


def test_a_missing_pixel_gets_the_training_median_of_its_channel(tmp_path):
    images = IMAGES.copy()
    images[:, 3, 5, 1] = np.nan
    job = job_on(tmp_path, pixel_table(images))
    data = job.first_trial.data
    median = np.nanmedian(images[data.train.rows, ..., 1])
    assert_allclose(data.inverse_transform(data.test.x)[:, 3, 5, 1], median)
    assert "Found 60 missing pixels" in "\n".join(job.folds.decisions)


def test_lines_without_a_header_may_end_with_a_separator(tmp_path):
    text = pixel_table().to_csv(header=False, index=False).replace("\n", ",\n")
    data = job_on(tmp_path, text, "preprocess.scale=none", target="5").first_trial.data
    assert_array_equal(data.test.x, IMAGES[data.test.rows])


@pytest.mark.parametrize(
    ("columns", "word", "message"),
    [
        (
            {"id": range(100, 160)},
            "",
            "needs 48 columns .* has 49 .* Add id to the list dataset.drop",
        ),
        ({"file": "a.png"}, "", "has 49 .* Add file to the list dataset.drop"),
        ({"p0": "a.png"}, "", "every input must be a number. Add p0"),
        ({}, "dataset.image=[4,6]", r"If those are channels, use dataset.image=\[4,6,2\]"),
        ({}, "dataset.drop=[p1]", "has 47 .* name no pixel"),
        ({}, "dataset.image=[48]", r"give \[HEIGHT,WIDTH\]"),
        ({}, "dataset.image=[3,8,8]", "channels first"),
        ({}, "dataset.text=p0", "Can't use both"),
    ],
)
def test_columns_that_make_no_image_are_refused(tmp_path, columns, word, message):
    with pytest.raises(BadInput, match=message):
        job_on(tmp_path, pixel_table(IMAGES % 7).assign(**columns), *word.split())


def test_a_dense_model_and_the_baselines_get_plain_columns_from_the_same_folds():
    plain = trial_for("dataset=digits dataset.image=null").data.train.x
    job = job_for("dataset=digits model=cnn")
    for config in (config_for("dataset=digits"), job.config.for_baselines()):
        assert_array_equal(Job(config, job.folds).first_trial.data.train.x, plain)
        data = job.first_trial.data
        images = data.inverse_transform(data.test.x)[..., 0]
        assert_allclose(images, load_digits().images[data.test.rows], atol=1e-12)


def test_a_yaml_file_needs_none_of_the_keys_for_images_and_texts():
    dataset = SklearnDataset(
        name="wine", source="sklearn", task="classification", target="target", drop=[]
    )
    assert (dataset.image, dataset.text) == (None, None)


def test_an_array_of_images_becomes_a_table_even_if_a_pixel_equals_the_target():
    table, target = to_table(IMAGES, IMAGES[:, 0, 1, 0])
    assert_array_equal(table.drop(columns=target), IMAGES.reshape(60, -1))
    assert dataset_overrides(IMAGES) == ["dataset.image=[4,6,2]"]
    with pytest.raises(BadInput, match="a value for each"):
        to_table(IMAGES, "label")


def test_mnist(public_data):
    data = trial_for("dataset=mnist model=cnn").data
    assert (data.train.x.shape, data.target.classes) == ((3500, 28, 28, 1), [*range(10)])
    ones = data.inverse_transform(data.train.x[data.train.actual == 1]).mean(axis=(0, 3))
    assert ones[:, 14].sum() > 2 * ones[14].sum(), "a 1 is upright"
