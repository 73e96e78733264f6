"""What only JAX's trainer does: blocks of a fixed shape, and two ways to take a stack's seeds."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_equal
from side_by_side import assert_close, record_values
from support import TARGETS, job_for, train_by_hand
from test_parity import CASES

from lockstep.training.history import StackIndex
from lockstep.training.workers.worker import RemoteTrainer
from lockstep.verdict.recorded import all_match
from lockstep_spec import Plan, Schedule
from scratch_impl.trainer import ScratchTrainer

SPEC = CASES["everything at once"].start()[0]
STACKING = [TARGETS["jax"], pytest.param("jax_variants.WithVmap", marks=pytest.mark.long)]


def plan_for(rows, epochs):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, 3)), random.integers(2, size=(rows, 1)).astype(float)
    return Plan(SPEC, Schedule(epochs, 4, 0.01), x, y)


@pytest.mark.parametrize("rows", [10, pytest.param(9, marks=pytest.mark.long)])
def test_the_bits_do_not_depend_on_how_the_steps_are_split(workers, rows):
    """An epoch's last batch has two rows, or with BatchNorm five. 600 steps fill three blocks."""
    plan, trainer = plan_for(rows, 300), RemoteTrainer(workers.get("jax", TARGETS["jax"]), SPEC)
    results = []
    for length in (600, 257, 7):
        trainer.load(plan.initial_state())
        losses = [trainer.train(steps) for steps in plan.blocks(0, 600, length)]
        results.append((np.concatenate(losses), trainer.state().tensors(), trainer.state().step))
    trainer.load(plan.initial_state())
    records = trainer.trace(plan.steps(0, 600))
    for result in results:
        assert_equal(result, ([r.loss for r in records], records[-1].state.tensors(), 600))


@pytest.mark.parametrize("target", STACKING)
def test_each_seed_of_a_stack_has_its_own_data_and_rate(workers, target):
    job = job_for("model.norm=batch model.dropout=0.2 train.clip_norm=0.3 train.epochs=2 seeds=2")
    trials = [job.trial(job.trial_ids[index]) for index in (0, 0, 1)]
    for trial, rate in zip(trials, (0.003, 0.02, 0.003), strict=True):
        trial.schedule = replace(trial.schedule, rate=rate)
    together, _ = workers.get("jax", target).fit(trials)
    assert together[1].stack_index == StackIndex(1, 3, rates_differ=True)
    for stacked, trial in zip(together, trials, strict=True):
        assert all_match([stacked, train_by_hand(trial)])


@pytest.mark.parametrize("target", STACKING)
def test_a_rate_in_an_array_gives_the_bits_of_the_same_number(workers, target):
    _, steps, state = CASES["everything at once"].start()
    results = []
    for rates_differ in (False, True):
        trainer = RemoteTrainer(workers.get("jax", target), SPEC, StackIndex(1, 3, rates_differ))
        trainer.load(state)
        [*_, record] = trainer.trace(steps)
        trainer.update(record.gradients, 0.03)
        results.append((record_values(record), trainer.state().tensors()))
    assert_equal(*results)

    scratch = ScratchTrainer(SPEC)
    scratch.load(record.state)
    scratch.update(record.gradients, 0.03)
    for name, weight in scratch.state().weights.items():
        assert_close(trainer.state().weights[name], weight, name)
