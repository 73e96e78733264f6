"""What is inferred from a user's table, what is printed about it, and the keys that override it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sample_tables import customers, examples_of, printed_decisions, saved, words_for
from support import job_for, trial_for

from lockstep.errors import BadInput
from lockstep.models.encoding import encode_blocks

TABLE = customers()
ROWS = np.arange(len(TABLE))


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("x", ROWS * 7 % 113, "number"),
        ("amount paid", ROWS * 7, "number"),
        ("x", [*ROWS[1:] / 2, "about 12"], "number"),
        ("x", np.where(ROWS % 3, ROWS.astype(str), "not asked"), "number"),
        ("x", np.array(["0", "1", "2", "3+"])[ROWS % 4], "category"),
        ("x", np.array(["01067", "20095"])[ROWS % 2], "category"),
        ("store_id", ROWS % 4, "category"),
        ("x", np.where(ROWS % 3, None, 1), "category"),
        ("x", np.where(ROWS % 3, "none", TABLE["customer id"]), "category"),
        ("x", TABLE.Joined, "date"),
        ("x", ROWS + 1, "row number"),
        ("orderID", ROWS * 7, "identifier"),
        ("x", [f"a remark, number {row}" for row in ROWS], "identifier or free text"),
        ("Start date", 45000 + ROWS % 50, "date"),
        ("candidates", 45000 + ROWS % 50, "number"),
        ("x", ["anvers.", *["Anvers"] * 119], "constant"),
        ("Sales to date", 45000 + ROWS % 50, "number"),
        ("Reynolds number", ROWS * 37 % 1000, "number"),
        ("Sample Number", ROWS % 70, "identifier"),
        ("bearing", [f"{row * 7 % 360:03}" for row in ROWS], "number"),
        ("state", [f"state {row % 30} of 30" for row in ROWS], "category"),
        ("x", 5, "constant"),
        ("x", "n/a", "empty"),
    ],
)
def test_a_columns_kind(name, values, expected, tmp_path):
    examples = examples_of(saved(tmp_path, TABLE[["Age", "Churn"]].assign(**{name: values})))
    kinds = {column.name: column.kind for column in examples.layout.columns}
    dropped = f"Dropped columns: {name} ({expected})."
    assert kinds.get(name) == expected or dropped in printed_decisions(examples)


def test_each_decision_can_be_overridden(tmp_path):
    path = saved(tmp_path, TABLE.assign(zip=np.array(["01", "20"])[ROWS % 2]))
    keys = ("keep=customer id", "categorical=[age]", "numeric=zip", "drop=Joined", "missing=Plus")
    examples = examples_of(path, *(f"dataset.{key}" for key in keys), "dataset.positive=no")
    kinds = {column.name: column.kind for column in examples.layout.columns}
    assert kinds == dict.fromkeys(["customer id", "Age", "Plan"], "category") | {
        "Balance (€)": "number",
        "zip": "number",
    }
    assert examples.missing["Plan"] == np.mean(TABLE.Plan == "Plus")
    assert examples.target.classes == ["Yes", "No"]


def test_the_positive_class_is_encoded_as_1(tmp_path):
    path = saved(tmp_path, TABLE)
    default, flipped = (trial_for(words_for(path, *x)).data for x in ([], ["dataset.positive=No"]))
    assert default.test.y[:, 0].tolist() == (default.test.actual == "Yes").tolist()
    assert (flipped.test.y == 1 - default.test.y).all()


@pytest.mark.parametrize(
    ("values", "more", "classes"),
    [
        (ROWS % 7, "", list(range(7))),
        (ROWS % 7, "dataset.task=regression", None),
        (ROWS % 30, "", None),
        (ROWS % 30, "dataset.task=classification", list(range(30))),
        (ROWS % 4 / 2, "", None),
        (ROWS % 2 / 2, "", [0, 0.5]),
        (np.array(["1.1", "1.10"])[ROWS % 2], "dataset.task=classification", ["1.1", "1.10"]),
        (["05", *ROWS[1:] % 30], "", None),
        (np.array(["007", "010"])[ROWS % 2], "", ["007", "010"]),
        (np.array(["None", "Mild", "NA"])[ROWS % 3], "dataset.missing=NA", ["Mild", "None"]),
        (["NA", *np.array(["mild", "severe"])[ROWS[1:] % 2]], "", ["severe", "mild"]),
        (np.array(["TRUE", "FALSE", "NA"])[ROWS % 3], "", ["FALSE", "TRUE"]),
        (np.array(["EU", "NA"])[ROWS % 2], "dataset.categorical=Churn", ["EU", "NA"]),
        (np.array(["None", "1", "2"])[ROWS % 3], "", ["1", "2", "None"]),
    ],
)
def test_the_task(values, more, classes, tmp_path):
    job = job_for(words_for(saved(tmp_path, TABLE.assign(Churn=values)), *more.split()))
    assert job.first_trial.data.target.classes == classes
    assert job.config.metric.name == ("accuracy" if classes else "rmse")


@pytest.mark.parametrize(
    ("values", "rows"),
    [
        (np.array(["Europe", "Asia", "NA"])[ROWS % 3], "40 rows"),
        (["NA", *np.array(["EMEA", "APAC"])[ROWS[1:] % 2]], "1 row"),
    ],
)
def test_a_marker_that_could_be_a_class_is_rejected_until_declared(values, rows, tmp_path):
    path = saved(tmp_path, TABLE.assign(Churn=values))
    with pytest.raises(BadInput, match=rf'"NA" in {rows},.*categorical=Churn.*missing=NA'):
        examples_of(path)
    assert examples_of(path, "dataset.categorical=Churn").target.classes[2:] == ["NA"]
    assert f"Dropped {rows} without a target" in printed_decisions(
        examples_of(path, "dataset.missing=NA")
    )


def test_a_metric_must_suit_the_task_that_was_inferred(tmp_path):
    with pytest.raises(BadInput, match=r"no compare\.metric=rmse for classification"):
        examples_of(saved(tmp_path, TABLE), "compare.metric=rmse")


def test_rows_without_a_target_are_counted_and_the_rest_keep_their_row_numbers(tmp_path):
    job = job_for(words_for(saved(tmp_path, TABLE), target="Age"))
    assert "Dropped 13 rows without a target." in printed_decisions(job.folds.examples)
    assert sorted(np.concatenate(job.folds.indices[0])) == TABLE.Age.dropna().index.tolist()
    data = job.first_trial.data
    assert_allclose(data.target.inverse_transform(data.test.y), TABLE.Age[data.test.rows])
    assert_allclose([data.train.y.mean(), data.train.y.std()], [0, 1], atol=1e-12)


@pytest.mark.parametrize("split", ["holdout", "cv"])
def test_a_class_of_one_row_can_be_split(split, tmp_path):
    path = saved(tmp_path, TABLE.assign(Churn=["Maybe", *TABLE.Churn[1:]]))
    for rows in job_for(words_for(path, f"split.kind={split}")).folds.indices:
        assert sorted(np.concatenate(rows)) == ROWS.tolist()


def test_rare_categories_encode_as_the_mean_and_missing_as_a_category(tmp_path):
    plans = np.array(["a", "a", "b", ""], object)[np.arange(1000) % 4]
    plans[::100] = [f"rare {number}" for number in range(10)]
    path = saved(tmp_path, customers(1000)[["Churn"]].assign(Plan=plans))
    data = trial_for(words_for(path)).data
    assert data.inputs == ["Plan_missing", "Plan_a", "Plan_b"]
    assert_allclose(data.train.x[data.train.rows % 100 == 0], 0, atol=1e-12)


@pytest.mark.slow
def test_100000_distinct_texts_make_few_inputs(tmp_path):
    rows = np.arange(100_000)
    table = pd.DataFrame({"text": [f"t{row}" for row in rows], "x": rows % 7, "Churn": rows % 2})
    path = saved(tmp_path, table)
    assert trial_for(words_for(path)).data.inputs == ["x"]
    assert len(trial_for(words_for(path, "dataset.categorical=text")).data.inputs) == 101


@pytest.mark.parametrize(
    ("target", "values"),
    [
        ("Churn", TABLE.Churn.map({"Yes": "gone", "No": "here"})),
        ("Churn", TABLE.Joined.where(TABLE.Churn == "Yes")),
        ("Churn", (TABLE.Churn == "Yes") + ROWS / 1000),
        ("Balance (€)", np.exp(TABLE["Balance (€)"] / 1000)),
    ],
)
def test_a_column_that_leaks_the_target_is_reported(target, values, tmp_path):
    assert "leak" not in printed_decisions(examples_of(saved(tmp_path, TABLE), target=target))
    examples = examples_of(saved(tmp_path, TABLE.assign(later=values)), target=target)
    assert "Possible leak: later alone predicts the target" in printed_decisions(examples)


def test_a_table_sorted_by_its_target_has_no_leak(tmp_path):
    assert "leak" not in printed_decisions(examples_of(saved(tmp_path, TABLE.sort_values("Churn"))))


def test_a_likely_marker_is_reported_and_kept(tmp_path):
    examples = examples_of(saved(tmp_path, TABLE.fillna(-999)))
    assert "-999 is far from the other values in Age" in printed_decisions(examples)
    assert examples.features.Age.min() == -999


def test_pieces_go_from_0_to_1_between_the_training_rows_quantiles():
    trial = trial_for("preprocess.pieces=4 preprocess.mark_missing=true preprocess.scale=none")
    [(age, positions)] = [item for item in trial.encoding.input_slices() if item[0].column == "Age"]
    ages = job_for().folds.examples.features.Age[trial.data.train.rows].dropna()
    assert age.edges == ages.quantile([0, 0.25, 0.5, 0.75, 1], interpolation="nearest").tolist()
    between = (age.edges[1] + 3 * age.edges[2]) / 4
    [(_, result)] = encode_blocks([age], pd.DataFrame({"Age": [between, 1000, np.nan]}), slice(3))
    assert result[:2].tolist() == [[between, 1, 0.75, 0, 0, 0], [1000, 1, 1, 1, 1, 0]]
    assert (result[2, 0], result[2, -1]) == (ages.median(), 1)
    assert trial.data.inputs[positions][-1] == "Age_missing"
