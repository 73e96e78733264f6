"""The defaults give no misleading score on a user's table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sample_tables import customers, examples_of, line_for, saved, words_for
from sklearn.linear_model import Ridge
from support import job_for, scores_by_hand, train_by_hand, trial_for

from lockstep.results.scores import compute_scores

ROWS = np.arange(120)


def job_for_table(folder, table, *overrides):
    return job_for(words_for(saved(folder, table), *overrides, target="y"))


def training_inputs(folder, table, *overrides):
    data = job_for_table(folder, table, *overrides).first_trial.data
    return pd.DataFrame(data.train.x, data.train.rows, data.inputs)


def coin_flips(rows=150, copies=4):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 12)).round(2)).add_prefix("x")
    table["y"] = random.integers(0, 2, rows)
    return pd.concat([table] * copies).sample(frac=1, random_state=0)


def shared_rows(table, rows):
    """Return the distinct rows that are in more than one part of a split."""
    train, validation, test = (set(table.index[part]) for part in rows)
    return train & validation | train & test | validation & test


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_an_input_that_is_mostly_one_value_stays_small(tmp_path, scale):
    rows = np.arange(1000)
    table = pd.DataFrame(
        {
            "flag": (rows % 50 == 0).astype(int),
            "month": np.where(rows % 100 == 0, 2, 3),
            "pool area": np.where(rows % 40 == 0, 500 + rows % 80, 0),
            "plan": np.select([rows % 50 == 0, rows % 2 == 0], ["rare", "even"], "odd"),
            "y": rows * 7 % 113,
        }
    )
    x = training_inputs(tmp_path, table, f"preprocess.scale={scale}")
    assert_allclose(x.mean(), 0, atol=1e-12)
    assert_allclose(np.ptp(x[["flag", "month"]], axis=0), 1)
    assert np.ptp(x["pool area"]) == pytest.approx(540 / 520, abs=0.02)
    one_of_each = x.filter(like="plan").drop_duplicates().to_numpy()
    assert_allclose(np.linalg.norm(one_of_each - np.roll(one_of_each, 1, axis=0), axis=1), [1] * 3)

    stretched = training_inputs(
        tmp_path, table, f"preprocess.scale={scale}", "preprocess.scale_sparse=true"
    )
    assert_allclose(stretched[["flag", "month", "pool area", "plan_rare"]].std(ddof=0), 1)


@pytest.mark.slow
def test_the_default_network_keeps_up_with_a_linear_model_on_rare_categories(tmp_path):
    random = np.random.default_rng(0)
    shares = [0.85, 0.05, 0.04, 0.02, 0.02, 0.02]
    table = pd.DataFrame(random.choice([*"abcdef"], (500, 30), p=shares)).add_prefix("c")
    table["area"] = random.normal(size=500)
    table["y"] = table.area + random.normal(0, 0.3, 500)
    job, gaps = job_for_table(tmp_path, table, "split.kind=cv"), []
    for trial in map(job.trial, job.trial_ids):
        train, test = trial.data.train, trial.data.test
        scores = compute_scores(trial.data, "test", "mse", train_by_hand(trial).test_outputs)
        gaps.append(Ridge().fit(train.x, train.y).score(test.x, test.y) - scores["test_r2"])
    assert np.mean(gaps) < 0.05


@pytest.mark.parametrize(
    "overrides",
    ["", "split.kind=cv", "split.kind=ordered", "split.skip=50", "split.undersample=true"],
)
def test_copies_of_a_row_stay_on_one_side(tmp_path, overrides):
    table = coin_flips()
    numbered = table.assign(id=np.arange(len(table)), ref=np.arange(len(table)) * 0.37)
    folds = job_for_table(tmp_path, numbered, "dataset.drop=ref", *overrides.split()).folds
    assert "450 rows with the inputs of an earlier row. Copies stay on" in folds.decisions[-1]
    for rows in folds.indices:
        assert not shared_rows(table, rows)
        assert min(map(len, rows)) >= 40
        if "skip" in overrides:
            assert sorted(np.concatenate(rows)) == list(range(50, 600))
        elif "undersample" in overrides:
            assert table.y.iloc[np.concatenate(rows)].mean() == 0.5
        else:
            assert sorted(np.concatenate(rows)) == list(range(600))


def test_copied_coin_flips_cannot_be_predicted(tmp_path):
    words = words_for(saved(tmp_path, coin_flips(400)), "optimizer.lr=0.01", target="y")
    words += ["train.epochs=30", "split.test=0.4"]
    assert scores_by_hand([*words, "split.copies=apart"])["test_accuracy"] > 0.8
    assert scores_by_hand(words)["test_accuracy"] == pytest.approx(0.5, abs=0.1)


def test_copies_that_chance_explains_are_split_row_by_row(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice([*"abc"], (600, 4)), columns=[*"uvwy"])
    folds = job_for_table(tmp_path, table).folds
    assert "That is expected with so few different values" in folds.decisions[-1]
    assert folds.sha256 == job_for_table(tmp_path, table, "split.copies=apart").folds.sha256
    [rows] = job_for_table(tmp_path, table, "split.copies=together").folds.indices
    assert not shared_rows(table.set_index([*"uvw"]), rows)


def test_rows_that_differ_only_in_a_dropped_column_are_copies(tmp_path):
    table = coin_flips()
    exports = table.assign(export=table.groupby(level=0).cumcount())
    assert not shared_rows(
        table, job_for_table(tmp_path, exports, "dataset.drop=export").folds.indices[0]
    )


@pytest.mark.parametrize("columns", [["x0"], ["x0", "kind"]])
def test_copies_in_a_continuous_column_are_kept_together(tmp_path, columns):
    table = coin_flips(copies=5)
    table = table.assign(x0=table.index / 7, kind=np.where(table.x1 > 0, "a", "b"))
    assert not shared_rows(table, job_for_table(tmp_path, table[[*columns, "y"]]).folds.indices[0])


def test_copying_a_row_makes_no_category_common(tmp_path):
    table = coin_flips(copies=8)
    table["note"] = np.where(table.index < 10, table.index.astype(str) + " was rude", "none")
    assert job_for_table(tmp_path, table).first_trial.encoding.encoders[-1].categories == ["none"]


def test_a_small_user_table_gets_enough_steps(tmp_path):
    def epochs(rows, *overrides):
        return job_for_table(
            tmp_path, coin_flips(rows, copies=1), *overrides
        ).first_trial.schedule.epochs

    assert [epochs(150), epochs(150, "train.epochs=3"), epochs(2000)] == [250, 3, 50]
    assert trial_for("dataset=wine").schedule.epochs == 50


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [
        ("fraud", "legit", "fraud"),
        ("spam", "ham", "spam"),
        ("F", "M", "F"),
        (1, 2, 1),
        (2, 1, 2),
        (0, 1, 1),
        (-1, 1, 1),
        ("No", "Yes", "Yes"),
        ("n", "y", "y"),
        (False, True, "True"),
        ("not churned", "churned", "churned"),
        ("Non-smoker", "Smoker", "Smoker"),
        ("unsure", "YES", "YES"),
    ],
)
def test_the_positive_class(tmp_path, rare, common, positive):
    table = customers().assign(Churn=np.where(ROWS % 5, common, rare))
    assert examples_of(saved(tmp_path, table)).target.classes[1] == positive


def test_class_weights_stay_in_sorted_order_whichever_class_is_positive(tmp_path):
    path = saved(tmp_path, customers().assign(Churn=np.where(ROWS % 5, "legit", "fraud")))
    trial = trial_for(words_for(path, "train.class_weight=[9,1]"))
    weights = dict(zip(trial.data.target.classes, trial.spec.class_weights, strict=True))
    assert list(weights.items()) == [("legit", 1), ("fraud", 9)]


@pytest.mark.usefixtures("no_drawing")
def test_a_class_that_is_never_predicted_gets_a_warning(command, tmp_path):
    table = pd.DataFrame({"x": ROWS / 7, "Churn": np.where(ROWS % 10, "legit", "fraud")})
    line = line_for(saved(tmp_path, table), "impl=scratch", "model=neuron", "optimizer=sgd")
    assert command(line).runs[0].results[0].scores["test_recall"] == 0
    assert 'The class "fraud" is never predicted' in command.printed
    command(f"{line} train.class_weight=balanced")
    assert "never predicted" not in command.printed


@pytest.mark.parametrize(
    ("order", "overrides", "advice"),
    [
        (ROWS, "", "latest rows, set split.kind=ordered."),
        (ROWS[::-1], "", "sort the file from oldest to newest and set split.kind=ordered."),
        (ROWS % 60, "", "sort the file from oldest to newest and set split.kind=ordered."),
        (ROWS, "split.kind=ordered", None),
        (np.random.default_rng(0).permutation(ROWS), "", None),
    ],
)
def test_rows_in_time_order_get_a_warning(tmp_path, order, overrides, advice):
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(order, "D")
    table = pd.DataFrame({"sold": days, "x": ROWS / 7, "y": ROWS * 7 % 113})
    last = job_for_table(tmp_path, table, *overrides.split()).folds.decisions[-1]
    assert last.endswith(advice) if advice else "time order" not in last


@pytest.mark.parametrize("kind", ["holdout", "cv"])
def test_each_split_starts_from_its_own_weights(kind):
    def first_weights(split_seed):
        job = job_for(f"split.kind={kind} split.seed={split_seed} seeds=2")
        states = (job.trial(trial_id).plan().initial_state() for trial_id in job.trial_ids)
        return [state.weights["dense0.weight"][0, 0] for state in states]

    weights = [weight for split_seed in range(3) for weight in first_weights(split_seed)]
    assert len(set(weights)) == len(weights)
