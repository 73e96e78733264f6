import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lockstep_spec import Network, Optimizer, Plan, Schedule, Spec
from lockstep_spec.plan import BLOCK_VALUES


def plan_for(rows=10, inputs=1, epochs=5, batch_size=4, norm="none", dropout=0, **schedule):
    x = np.arange(float(rows))[:, None].repeat(inputs, axis=1)
    spec = Spec(Network.dense((inputs, 5, 1), ("relu",), "mse", norm, dropout), Optimizer("adam"))
    return Plan(spec, Schedule(epochs, batch_size, 0.1, **schedule), x, -x[:, :1])


def test_each_epoch_takes_every_row_once_in_a_new_order():
    steps = plan_for().steps(0, 15)
    assert steps.sizes.tolist() == [4, 4, 2] * 5
    assert_array_equal(steps.y, -steps.x)
    epochs = steps.x.reshape(5, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len({tuple(order) for order in epochs}) == 5


def test_without_shuffling_rows_come_in_order():
    assert plan_for(shuffle=False).steps(0, 6).x.ravel().tolist() == [*range(10)] * 2


@pytest.mark.parametrize("rows", [10, 13])
def test_any_range_of_steps_can_be_generated_again_in_any_order(rows):
    def as_lists(*blocks):
        batches = (batch for block in blocks for batch in block)
        return [(b.x.tolist(), b.rate, b.masks["dropout0"].tolist()) for b in batches]

    plan = plan_for(rows, norm="batch", dropout=0.5, decay="cosine", warmup_epochs=1)
    all_steps = as_lists(plan.steps(0, 15))
    for start in reversed(range(15)):
        for stop in range(start + 1, 16):
            assert as_lists(*plan.blocks(start, stop, most_steps=4)) == all_steps[start:stop]


@pytest.mark.parametrize(("norm", "sizes"), [("batch", [4, 5]), ("layer", [4, 4, 1])])
def test_with_batch_norm_a_last_row_joins_the_batch_before(norm, sizes):
    steps = plan_for(rows=9, norm=norm).steps(0, 2 * len(sizes))
    assert steps.sizes.tolist() == 2 * sizes
    assert (np.sort(steps.x.reshape(2, 9)) == np.arange(9)).all()


def test_masks_drop_the_right_fraction_and_keep_the_mean():
    [masks] = plan_for(rows=1000, batch_size=None, dropout=0.2).steps(0, 2).masks.values()
    assert set(masks.ravel()) == {0, 1.25}
    assert masks.mean() == pytest.approx(1, abs=0.02)
    assert (masks[:1000] != masks[1000:]).any()


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        ({}, [1] * 6),
        ({"decay": "step", "step_epochs": 2, "step_factor": 0.1}, [1, 1, 1, 1, 0.1, 0.1]),
        ({"decay": "cosine"}, [1, 0.9330, 0.75, 0.5, 0.25, 0.0670]),
        ({"warmup_epochs": 2}, [0.25, 0.5, 0.75, 1, 1, 1]),
        ({"decay": "cosine", "warmup_epochs": 1}, [0.5, 1, 1, 0.8536, 0.5, 0.1464]),
        ({"decay": "cosine", "warmup_epochs": 3}, np.arange(1, 7) / 6),
    ],
)
def test_rates_over_three_epochs_of_two_steps(schedule, factors):
    rates = plan_for(rows=8, epochs=3, **schedule).steps(0, 6).rates
    assert rates / 0.1 == pytest.approx(factors, abs=1e-4)


@pytest.mark.parametrize(
    ("init", "mean", "variance"),
    [
        ("glorot", 0, 2 / 2005),
        ("he", 0, 2 / 2000),
        ("normal", 0, 1),
        ("uniform", 0.5, 1 / 12),
        ("zeros", 0, 0),
    ],
)
def test_initial_weights_have_their_distribution(init, mean, variance):
    weights = plan_for(inputs=2000, init=init).initial_state().weights
    assert weights["dense0.weight"].mean() == pytest.approx(mean, abs=0.04 * variance**0.5)
    assert weights["dense0.weight"].var() == pytest.approx(variance, rel=0.05)
    assert not weights["dense0.bias"].any()


def test_random_biases_do_not_change_the_weights():
    plain, drawn = (plan_for(bias_init=b).initial_state().weights for b in ("zeros", "uniform"))
    assert ((drawn["dense0.bias"] > 0) & (drawn["dense0.bias"] < 1)).all()
    assert_array_equal(plain["dense0.weight"], drawn["dense0.weight"])


@pytest.mark.parametrize("batch_size", [None, 10, 99])
def test_a_full_batch(batch_size):
    assert plan_for(batch_size=batch_size).steps(0, 2).sizes.tolist() == [10, 10]


def test_blocks_are_bounded():
    plan = plan_for(rows=1000, inputs=100, epochs=30, batch_size=100)
    sizes = [block.x.size + block.y.size for block in plan.blocks(0, plan.total_steps)]
    assert sum(sizes) == 30 * 1000 * 101
    assert max(sizes) <= BLOCK_VALUES


def test_the_seed_decides_weights_and_order():
    first, again, other = (plan_for(seed=seed) for seed in (0, 0, 1))
    weight = lambda plan: plan.initial_state().weights["dense0.weight"].tolist()  # noqa: E731
    assert weight(first) == weight(again) != weight(other)
    assert first.steps(0, 3).x.tolist() == again.steps(0, 3).x.tolist()
    assert first.steps(0, 3).x.tolist() != other.steps(0, 3).x.tolist()
