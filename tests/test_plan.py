import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lockstep_spec import Network, Optimizer, Plan, Schedule, Spec
from lockstep_spec.plan import BLOCK_VALUES


def plan_for(rows=10, inputs=1, epochs=5, batch_size=4, **schedule):
    x = np.arange(float(rows))[:, None].repeat(inputs, axis=1)
    spec = Spec(Network((inputs, 5, 1), ("relu",), "mse"), Optimizer("adam"))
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


def test_any_stretch_can_be_made_again_in_any_order():
    plan, whole = plan_for(), [batch.x.tolist() for batch in plan_for().steps(0, 15)]
    for start in reversed(range(15)):
        for stop in range(start + 1, 16):
            blocks = plan.blocks(start, stop, most_steps=4)
            assert [batch.x.tolist() for block in blocks for batch in block] == whole[start:stop]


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
