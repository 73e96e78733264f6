"""Reading a column as text."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import saved, words_for
from support import job_for

from lockstep.app.inputs import dataset_overrides, to_table
from lockstep.errors import BadInput
from lockstep.training import baselines
from lockstep.training.stopwatch import Stopwatch

# With an ordered split, the first 14 of 20 texts are for training and the last 4 for testing.
TRAINING = [f"{'good' if i % 2 else 'bad'} film number{i}" for i in range(10)]
TRAINING += ["NA 123 none", "none NA 123 film", "Secret secret film", "good, GOOD and good"]
HELD_OUT = ["late film", "late show", "Good film, but late and long", "NA", "", "123"]


def job_on(folder, texts, *words):
    table = pd.DataFrame({"Review": texts, "Stars": 1, "Churn": np.arange(len(texts)) % 2})
    return job_for(words_for(saved(folder, table), "dataset.text=review", *words))


def test_the_vocabulary_and_the_length_come_from_the_training_texts(tmp_path):
    job = job_on(tmp_path, TRAINING + HELD_OUT, "split.kind=ordered")
    data, encoding = job.first_trial.data, job.first_trial.encoding
    assert encoding.words == ["film", "good", "bad", "123", "na", "none"]
    assert (data.input_shape.axes, data.input_shape.vocabulary) == ((4,), 8)
    assert data.test.x.dtype == np.int64
    assert data.test.x.tolist() == [[3, 2, 1, 1], [6, 0, 0, 0], [1, 0, 0, 0], [5, 0, 0, 0]]
    assert encoding.decode(data.validation.x[0]) == ["[?]", "film"]
    printed = "\n".join(job.folds.decisions)
    assert "No other column is used, which leaves out Stars." in printed
    assert "Review has no words in 1 row." in printed
    assert "cut after 4 words, which shortens 1 of 20." in printed


def test_the_keys_limit_both_and_a_word_past_the_cut_is_not_learnt(tmp_path):
    words = ["split.kind=ordered", "dataset.max_length=1"]
    assert job_on(tmp_path, TRAINING + HELD_OUT, *words).first_trial.encoding.words == [
        "good",
        "bad",
    ]
    trial = job_on(tmp_path, TRAINING + HELD_OUT, *words, "dataset.max_words=1").first_trial
    assert trial.data.train.x[:2].tolist() == [[1], [2]]


def test_one_long_text_does_not_set_the_length_and_many_do_not_pass_the_cap(tmp_path):
    texts = ["word " * 500, *(f"word {i}" for i in range(300))]
    assert job_on(tmp_path, texts, "split.kind=ordered").first_trial.encoding.length == 2
    texts = ["word " * (300 + i) for i in range(20)]
    assert job_on(tmp_path, texts).first_trial.encoding.length == 256


def test_texts_with_the_same_words_stay_on_one_side_and_count_once(tmp_path):
    texts = [f"Dear client{i}" for i in range(40)] + [f"dear, CLIENT{i}!" for i in range(40)]
    trial = job_on(tmp_path, texts).first_trial
    assert not set(trial.data.train.rows % 40) & set(trial.data.test.rows % 40)
    assert trial.encoding.words == ["dear"]


def test_each_fold_has_its_own_vocabulary(tmp_path):
    texts = [f"pair{i // 2} text{i}" for i in range(40)]
    job = job_on(tmp_path, texts, "split.kind=cv", "split.folds=2")
    for trial in map(job.trial, job.trial_ids):
        pairs = np.flatnonzero(np.bincount(trial.data.train.rows // 2) == 2)
        assert set(trial.encoding.words) == {f"pair{i}" for i in pairs}


def test_texts_in_many_blocks_get_the_same_tokens(tmp_path, monkeypatch):
    whole = job_on(tmp_path, TRAINING + HELD_OUT).first_trial
    monkeypatch.setattr("lockstep.models.texts.BLOCK_TOKENS", 9)
    monkeypatch.setattr("lockstep.data.fitting_texts.BLOCK_TOKENS", 9)
    in_blocks = job_on(tmp_path, TRAINING + HELD_OUT).first_trial
    assert in_blocks.encoding == whole.encoding
    assert in_blocks.data.train.x.tolist() == whole.data.train.x.tolist()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("dataset.text=Reviews", "no such column. Did you mean Review"),
        ("dataset.text=Churn", "dataset.text and dataset.target both name Churn"),
        ("dataset.drop=[Review]", "dataset.text and dataset.drop both name Review"),
        ("seed=0", "No word of Review is in more than one training text"),
        ("dataset.text=null", "no column to learn from.* add dataset.text=Review"),
    ],
)
def test_a_column_that_gives_no_texts_is_refused(tmp_path, word, message):
    texts = [f"a{i} b{'x' * i} c{'y' * i} {'d' * i} {'e' * i} {'f' * i}" for i in range(1, 21)]
    with pytest.raises(BadInput, match=message):
        job_on(tmp_path, texts, word)


def test_dropped_prose_gets_a_hint_and_a_dropped_code_does_not(tmp_path):
    table = pd.DataFrame({"x": np.arange(30) % 7, "Churn": np.arange(30) % 2})
    table["My note"] = [f"This is what client {i} wrote" for i in range(30)]
    table["Code"] = [f"a{i}-b1-c2-d3-e4" for i in range(30)]
    printed = "\n".join(job_for(words_for(saved(tmp_path, table))).folds.decisions)
    assert "add 'dataset.text=My note'." in printed
    assert "dataset.text=Code" not in printed


def test_a_list_of_texts_becomes_a_table():
    table, target = to_table(["a b", None], [0, 1])
    assert (table.text[0], table[target].tolist()) == ("a b", [0, 1])
    assert dataset_overrides(pd.Series(["a b"])) == ["dataset.text=text"]


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_baselines_learn_from_texts(tmp_path, task):
    texts = [f"{'good' if i % 2 else 'bad'} film number{i}" for i in range(40)]
    data = job_on(tmp_path, texts, f"dataset.task={task}", "split.validation=0").first_trial.data
    for name in baselines.baseline_names(has_texts=True):
        outputs = baselines.fit(name, data, 0, Stopwatch()).test_outputs
        assert ((outputs[:, 0] > 0) == (data.test.actual == 1)).all()


@pytest.mark.long
def test_a_linear_model_on_tf_idf_does_well_on_banking77(public_data):
    data = job_for("dataset=banking77").first_trial.data
    outputs = baselines.fit("sklearn_linear", data, 0, Stopwatch()).test_outputs
    assert np.mean(outputs.argmax(axis=1) == data.test.y.argmax(axis=1)) > 0.86
