"""Finding, checking, splitting and encoding the tables."""

import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import train_test_split
from support import config_for, scores_by_hand, shell, trial_for

from lockstep.data.sources import load_table
from lockstep.errors import BadInput

CONTENT = b"Glucose,Outcome\n148,1\n85,0\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path):
    """Yield the address of a local server that has right.csv and wrong.csv."""
    (tmp_path / "right.csv").write_bytes(CONTENT)
    (tmp_path / "wrong.csv").write_bytes(CONTENT + b"1,1\n")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def pima_config(url):
    return config_for(f"dataset=pima dataset.url={url} dataset.sha256={SHA256}").dataset


def test_a_download_is_checked_and_kept(server, results):
    table = load_table(pima_config(f"{server}/right.csv"), results)
    assert (table.frame.Glucose.tolist(), table.sha256) == ([148, 85], SHA256)
    assert load_table(pima_config(f"{server}/gone.csv"), results).sha256 == SHA256


@pytest.mark.parametrize(("file", "cause"), [("gone.csv", "404"), ("wrong.csv", "hash")])
@pytest.mark.slow
def test_a_failed_download_says_which_file_to_put_where(server, results, file, cause):
    url = f"{server}/{file}"
    done = shell("dataset=pima", f"dataset.url={url}", f"results={results}")
    assert done.returncode == 2
    assert done.stderr.startswith("error: Can't download the pima data")
    for part in (cause, url, str(results / "data/pima.csv"), "LOCKSTEP_DATA"):
        assert part in done.stderr
    assert list((results / "data").iterdir()) == []


def test_lockstep_data_comes_before_a_download_and_is_checked_too(server, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCKSTEP_DATA", str(tmp_path))
    (tmp_path / "pima.csv").write_bytes(CONTENT)
    assert len(load_table(pima_config(f"{server}/gone.csv"), tmp_path / "data").frame) == 2

    edited = CONTENT.replace(b",", b";")
    (tmp_path / "pima.csv").write_bytes(edited)
    with pytest.raises(BadInput, match="is not the published pima file"):
        load_table(pima_config(f"{server}/right.csv"), tmp_path)
    assert (tmp_path / "pima.csv").read_bytes() == edited


@pytest.mark.parametrize(
    ("name", "rows", "inputs", "outputs"),
    [
        ("titanic", 891, 9, 1),
        ("breast_cancer", 569, 30, 1),
        ("wine", 178, 13, 3),
        ("digits", 1797, 64, 10),
        ("diabetes", 442, 10, 1),
        ("line", 10, 1, 1),
        ("churn", 10000, 12, 1),
        ("social_ads", 400, 3, 1),
        ("pima", 768, 8, 1),
    ],
)
def test_every_row_is_in_exactly_one_part(request, name, rows, inputs, outputs):
    if config_for(f"dataset={name}").dataset.source == "download":
        request.getfixturevalue("public_data")
    data = trial_for(f"dataset={name}").data
    parts = (data.train, data.validation, data.test)
    assert sorted(row for part in parts for row in part.rows) == list(range(rows))
    for part in parts:
        assert (part.x.shape[1], part.y.shape[1]) == (inputs, outputs)
        assert np.isfinite(part.x).all()


@pytest.mark.parametrize("validation", [0, 0.3])
def test_the_test_rows_match_scikit_learn(validation):
    survived = load_table(config_for().dataset, None).frame.Survived
    _, expected = train_test_split(range(891), test_size=0.2, random_state=3, stratify=survived)
    data = trial_for(f"split.seed=3 split.validation={validation} seed=8").data
    assert data.test.rows.tolist() == expected


def test_an_ordered_split_keeps_the_order():
    data = trial_for("split.kind=ordered").data
    assert [*data.train.rows, *data.validation.rows, *data.test.rows] == list(range(891))


@pytest.mark.parametrize(
    ("scale", "statistic", "expected"),
    [
        ("standard", np.mean, 0),
        ("standard", np.std, 1),
        ("minmax", np.ptp, 1),
        ("robust", np.median, 0),
    ],
)
def test_scaling_is_fitted_on_the_training_rows(scale, statistic, expected):
    train = trial_for(f"preprocess.scale={scale} preprocess.scale_sparse=true").data.train
    assert_allclose(statistic(train.x, axis=0), expected, atol=1e-12)


@pytest.mark.parametrize("scale", ["standard", "minmax", "robust"])
def test_scaling_can_be_inverted(scale):
    data, unscaled = (trial_for(f"preprocess.scale={method}").data for method in (scale, "none"))
    assert_allclose(data.inverse_transform(data.test.x), unscaled.test.x, atol=1e-10)


def test_ordinal_categories_take_one_column_each():
    data = trial_for("preprocess.categories=ordinal preprocess.scale=none").data
    assert data.inputs[-2:] == ["Sex", "Embarked"]
    assert set(data.train.x[:, -1]) == {0, 1, 2}


def test_skipped_and_undersampled_rows_are_in_no_part():
    survived = load_table(config_for().dataset, None).frame.Survived
    data = trial_for("split.skip=2 split.undersample=true").data
    rows = np.concatenate([data.train.rows, data.validation.rows, data.test.rows])
    assert rows.min() >= 2
    assert len(set(rows)) == 2 * 341
    assert survived[rows].value_counts().tolist() == [341, 341]


def test_a_missing_age_is_the_training_rows_median():
    age = load_table(config_for().dataset, None).frame.Age.to_numpy()
    data = trial_for("preprocess.scale=none split.test=0.8").data
    filled = data.test.x[np.isnan(age[data.test.rows]), data.inputs.index("Age")]
    assert set(filled) == {np.nanmedian(age[data.train.rows])} != {np.nanmedian(age)}


def test_the_synthetic_table_has_the_size_asked_for_and_can_be_learnt():
    line = "dataset=synthetic dataset.rows=2000 dataset.columns=7 train.epochs=10"
    assert trial_for(line).data.train.x.shape == (1400, 7)
    assert scores_by_hand(line)["test_accuracy"] > 0.75
