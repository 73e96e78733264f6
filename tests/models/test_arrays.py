"""Predicting from a NumPy array."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sample_tables import customers, line_for, saved

from lockstep.errors import BadInput
from lockstep.results.storage.models import load_model

pytestmark = pytest.mark.usefixtures("no_drawing")

X = np.random.default_rng(0).normal(size=(60, 3))
TABLE = pd.DataFrame(X).rename(columns=str).assign(Churn=X[:, 0] > 0)


@pytest.fixture
def train(command, tmp_path):
    def run(content, name="table.csv", target="Churn"):
        path = saved(tmp_path, content, name)
        line = line_for(path, "impl=scratch", "train.epochs=1", target=target)
        return load_model(command(line).runs[0])

    return run


def test_a_model_of_numbered_columns_takes_an_array(train):
    model = train(TABLE, "table.parquet")
    assert_frame_equal(model.predict(X), model.predict(TABLE))
    with pytest.raises(BadInput, match=r"but it has \(3,\). For a single row"):
        model.predict(X[0])
    with pytest.raises(BadInput, match="has 2 columns, but the model needs 3"):
        model.predict(X[:, :2])
    with pytest.raises(BadInput, match="has 6 columns, but the model needs 3"):
        model.predict(np.hstack([X, X]))


def test_an_array_may_lack_the_target_of_a_file_without_a_header(train):
    model = train(TABLE.iloc[:, ::-1].to_csv(header=False, index=False), target="0")
    assert_frame_equal(model.predict(X), model.predict(pd.DataFrame(X, columns=list("123"))))


def test_a_model_of_named_columns_refuses_an_array(train):
    with pytest.raises(BadInput, match="Pass a DataFrame with the columns Balance"):
        train(customers()).predict(X)
