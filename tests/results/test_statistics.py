"""The paired comparison: against published numbers, and on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import make_moons
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.svm import SVC
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_paired
from support import config_for, train_by_hand

from lockstep.data.folds import Folds
from lockstep.data.sources import LoadedTable
from lockstep.data.split import Splitter
from lockstep.results.run import TrialResult
from lockstep.results.scores import compute_scores
from lockstep.results.summary.estimates import Estimate, estimate_metric
from lockstep.results.summary.paired import holm, paired_difference, paired_tests
from lockstep.tables.examples import built_in_examples
from lockstep.training.job import Job
from lockstep.training.trial import TrialId


def result(value, split=0, seed=0, rows=(90, 10), **others):
    scores = {"score": value, **others}
    return TrialResult(TrialId(None, seed), str(split), *rows, scores, {}, {}, {}, None)


def by_split(values):
    return [result(value, split=number) for number, value in enumerate(values)]


def by_seed(values):
    return [result(value, seed=number) for number, value in enumerate(values)]


def paired_test(first, second, margin=0.01):
    return paired_tests([paired_difference(first, second, "score")], margin)[0]


def test_scikit_learns_worked_example():
    """Its "Statistical comparison of models using grid search" publishes these figures, with
    one-sided p-values, for two kernels on 10 times 10 folds."""
    x, y = make_moons(noise=0.352, random_state=1, n_samples=100)
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    rbf, linear = (
        cross_val_score(SVC(kernel=kernel), x, y, scoring="roc_auc", cv=folds)
        for kernel in ("rbf", "linear")
    )
    found = paired_difference(by_split(rbf), by_split(linear), "score")
    assert found.mean / found.std_error == pytest.approx(0.750, abs=5e-4)
    interval = (found.mean - found.ci_half_width, found.mean + found.ci_half_width)
    assert interval == pytest.approx((-0.016445, 0.036445), abs=5e-7)
    assert found.p_above(0.01) - found.p_above(-0.01) == pytest.approx(0.432, abs=5e-4)
    corrected = paired_test(by_split(rbf), by_split(linear))
    assert corrected.p_different / 2 == pytest.approx(0.227, abs=5e-4)
    assert corrected.kind == "can't tell"
    # Seeds on one split take the plain t-test, which is the example's uncorrected one.
    assert paired_test(by_seed(rbf), by_seed(linear)).p_different / 2 == pytest.approx(
        0.005, abs=5e-4
    )


def test_seeds_on_one_split_are_tested_as_scipy_and_statsmodels_do():
    first, second = 0.8 + 0.006 * np.random.default_rng(0).normal(size=(2, 12))
    found = paired_test(by_seed(first), by_seed(second))
    assert found.p_different == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert found.p_equivalent == pytest.approx(ttost_paired(first, second, -0.01, 0.01)[0])


def test_holms_correction_by_hand():
    """In order of size, 0.01, 0.03 and 0.04 are multiplied by 3, 2 and 1, and may not fall."""
    differences = [Estimate(stats.t.isf(p / 2, 9), 1, 10) for p in (0.04, 0.01, 0.03)]
    found = paired_tests(differences, 0.01)
    assert [each.p_different for each in found] == pytest.approx([0.06, 0.03, 0.06])
    assert [each.kind for each in found] == ["can't tell", "better", "can't tell"]
    of_six = paired_tests(differences, 0.01, n_tests=6)
    assert [each.p_different for each in of_six] == pytest.approx([0.16, 0.06, 0.15])


def test_holms_correction_matches_statsmodels():
    p_values = np.random.default_rng(0).uniform(size=20) ** 4
    expected = multipletests([*p_values, *[1] * 5], method="holm")[1]
    assert holm(p_values, n_tests=25) == pytest.approx(expected[:20])


@pytest.mark.parametrize(
    ("gaps", "kind"),
    [
        ([0.05, 0.04, 0.06, 0.05, 0.05], "better"),
        ([-0.05, -0.04, -0.06, -0.05, -0.05], "better"),
        ([0.001, -0.002, 0.002, 0, -0.001], "equivalent"),
        ([0.0021, 0.002, 0.0019, 0.002, 0.002], "equivalent"),  # real, but too small to matter
        ([0.05, -0.04, 0.06, -0.05, 0.01], "can't tell"),
        ([0, 0, 0], "equivalent"),
        ([0.02, 0.02], "can't tell"),  # as when each of two folds differs by one row
        ([0.3], "can't tell"),
        ([0], "can't tell"),
    ],
)
def test_the_three_answers(gaps, kind):
    second = np.linspace(0.3, 0.6, len(gaps))
    assert paired_test(by_split(second + gaps), by_split(second)).kind == kind


def test_a_tie_between_different_models_is_not_equivalence():
    first, second = ([result(0.9, seed=s, loss=loss) for s in range(2)] for loss in (0.31, 0.32))
    assert paired_test(first, second).kind == "can't tell"


def test_extra_seeds_on_a_fold_do_not_narrow_the_interval():
    values = [0.80, 0.83, 0.79]
    repeated = [result(v, split, seed) for split, v in enumerate(values) for seed in range(50)]
    assert estimate_metric(repeated, "score") == pytest.approx(
        estimate_metric(by_split(values), "score")
    )


def test_only_shared_trials_are_paired():
    first, second = by_split([0.9, 0.7, 0.1]), by_split([0.8, 0.5])[::-1]
    assert paired_difference(first, second, "score").mean == pytest.approx(0.15)
    assert paired_difference(first, [result(0.5, split=9)], "score") is None


def equally_informative_columns(number):
    """A table whose columns a and b say just as much about its target. Models that see one each
    have no true difference, though on any one table one of them is ahead in most folds."""
    a, b, noise = np.random.default_rng(number).normal(size=(3, 300))
    return pd.DataFrame({"a": a, "b": b, "Survived": (a + b + noise > 0).astype(int)})


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.slow
def test_false_positives_are_rare(repeats):
    split = config_for(f"split.kind=cv split.repeats={repeats}").split
    false_positives = uncorrected = 0
    for number in range(200):
        table = equally_informative_columns(number)
        y, scores = table.Survived.to_numpy(), {"a": [], "b": []}
        for fold, rows in enumerate(Splitter(split, len(y), y, None)):
            for column, found in scores.items():
                x = table[column].to_numpy()
                middle = np.mean([x[rows.train][y[rows.train] == k].mean() for k in (0, 1)])
                accuracy = np.mean((x[rows.test] > middle) == y[rows.test])
                found.append(result(accuracy, fold, rows=(len(rows.train), len(rows.test))))
        false_positives += paired_test(*scores.values()).kind == "better"
        plain = [[each.scores["score"] for each in found] for found in scores.values()]
        uncorrected += stats.ttest_rel(*plain).pvalue < 0.05
    print(f"{repeats} times 5 folds: {false_positives} of 200; a plain t-test: {uncorrected}")
    assert false_positives <= 14
    assert repeats == 1 or uncorrected > 14, "the simulation should be one that can fail"


@pytest.mark.long
@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    "overrides", [("dataset.drop=[a]", "dataset.drop=[b]"), ("seed=0", "seed=1")], ids=str
)
def test_false_positives_between_networks_are_rare(overrides, repeats):
    def results(config, table):
        job = Job(config, Folds(built_in_examples(*table, config.dataset, None), config))
        for trial in map(job.trial, job.trial_ids):
            data, outputs = trial.data, train_by_hand(trial).test_outputs
            accuracy = compute_scores(data, "test", trial.spec.network.loss, outputs)[
                "test_accuracy"
            ]
            yield result(accuracy, trial.trial_id.fold, rows=(len(data.train), len(data.test)))

    line = f"dataset.drop=[] split.kind=cv split.repeats={repeats} model.hidden=[4] train.epochs=5"
    configs = [config_for(f"{line} optimizer.lr=0.02 {each}") for each in overrides]
    tables = [LoadedTable(equally_informative_columns(number), "") for number in range(200)]
    kinds = [paired_test(*([*results(config, t)] for config in configs)).kind for t in tables]
    print(f"{overrides}, {repeats} times 5 folds: {kinds.count('better')} of 200")
    assert kinds.count("better") <= 14
