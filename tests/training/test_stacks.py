"""Seeds that are trained at once. Each must match its run alone, and be audited in its stack."""

from dataclasses import replace

import numpy as np
import pytest
from support import CHAOTIC, TARGETS, job_for, train_by_hand, verdict_of, weights_in

from lockstep.results.storage.histories import load_history
from lockstep.results.storage.trials import save_trial
from lockstep.training.history import StackIndex
from lockstep.verdict.recorded import all_match
from lockstep_spec import Plan
from lockstep_spec.plan import BLOCK_VALUES
from lockstep_spec.stack import ORDER_VALUES, StackedPlan, Stacking, max_stack_size

STOPS_EARLY = "train.patience=2 optimizer.lr=0.02 train.clip_norm=0.3"
LINES = [
    STOPS_EARLY,
    "train.target_loss=0.43 optimizer=nesterov model.hidden=[8,8] model.dropout=0.2",
    "dataset=wine model.norm=batch train.batch_size=41 train.class_weight=[1,3,2] train.epochs=5",
    "dataset=diabetes model.norm=layer optimizer=adamw train.l1=0.01 train.l2=0.1 train.epochs=3",
    "dataset=line model=neuron optimizer=rmsprop train.batch_size=1 train.epochs=3",
    "train.class_weight=balanced train.shuffle=false train.schedule=cosine train.epochs=3",
]


def train_stacked_and_alone(workers, impl, line):
    job = job_for(f"{line} seed=5 seeds=3")
    trials = list(map(job.trial, job.trial_ids))
    together, _ = workers.get(impl, TARGETS[impl]).fit(trials)
    assert [history.stack_index for history in together] == [StackIndex(i, 3) for i in range(3)]
    return together, list(map(train_by_hand, trials))


def assert_same_bits(stacked, alone):
    for name in ("losses", "weights", "curves", "best", "test_outputs", "first_steps"):
        np.testing.assert_equal(getattr(stacked, name), getattr(alone, name), name)
    np.testing.assert_equal(*([vars(s) for s in h.checkpoints] for h in (stacked, alone)))


@pytest.mark.parametrize("line", [*LINES, f"{CHAOTIC} precision=float32 train.epochs=10"])
def test_in_scratch_a_stacked_seed_is_bitwise_equal_to_its_run_alone(workers, line):
    for stacked, alone in zip(*train_stacked_and_alone(workers, "scratch", line), strict=True):
        assert_same_bits(stacked, alone)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    "line",
    [
        "optimizer=sgd train.schedule=cosine train.warmup_epochs=1",
        "optimizer=momentum train.schedule=step train.step_epochs=1",
        "optimizer=nesterov model.dropout=0.2",
        "optimizer=rmsprop train.clip_norm=0.3",
        "optimizer=adam model.norm=batch",
        "optimizer=adamw optimizer.weight_decay=0.7 train.schedule=cosine",
    ],
)
def test_in_scratch_a_stacked_rate_is_bitwise_equal_to_its_run_alone(workers, line, precision):
    job = job_for(f"{line} precision={precision} train.epochs=2 seeds=2")
    trials = [job.trial(job.trial_ids[index]) for index in (0, 0, 1)]
    for trial, rate in zip(trials, (0.003, 0.07, 0.003), strict=True):
        trial.schedule = replace(trial.schedule, rate=rate)
    together, _ = workers.get("scratch", TARGETS["scratch"]).fit(trials)
    assert together[1].stack_index == StackIndex(1, 3, rates_differ=True)
    for stacked, trial in zip(together, trials, strict=True):
        assert_same_bits(stacked, train_by_hand(trial))


@pytest.mark.parametrize("line", LINES)
def test_in_pytorch_a_seed_agrees_with_its_run_alone(workers, line):
    for stacked, alone in zip(*train_stacked_and_alone(workers, "torch", line), strict=True):
        assert all_match([stacked, alone])
        assert stacked.best == pytest.approx(alone.best, rel=1e-9)


def test_the_early_stopping_case_stops_at_different_epochs_and_clips(workers):
    clipped, _ = train_stacked_and_alone(workers, "scratch", STOPS_EARLY)
    unclipped, _ = train_stacked_and_alone(
        workers, "scratch", f"{STOPS_EARLY} train.clip_norm=null"
    )
    assert len({len(history.losses) for history in clipped}) > 1
    assert not any(np.allclose(a.losses[:20], b.losses[:20]) for a, b in zip(clipped, unclipped))  # noqa: B905


@pytest.mark.parametrize("impl", ["scratch", "torch"])
def test_a_diverging_seed_does_not_affect_the_others(workers, impl):
    line = "dataset=diabetes model.hidden=[3] model.init=normal optimizer=sgd optimizer.lr=0.2"
    together, alone = train_stacked_and_alone(workers, impl, f"{line} train.epochs=3")
    assert {bool(history.diverged_at) for history in alone} == {True, False}
    for stacked, single in zip(together, alone, strict=True):
        assert stacked.diverged_at == single.diverged_at
        assert stacked.diverged_at or all_match([stacked, single])


def test_round_off_in_a_stack_is_drift(workers):
    """Each run must be reproduced, which PyTorch does only at the same position in the stack."""
    line = f"{CHAOTIC} impl=[scratch,torch] precision=float32 train.epochs=3 seeds=3"
    assert verdict_of(line, workers).kind == "drift"


@pytest.mark.parametrize("fault", ["WrongOnlyInAStack", "ClipsTheWholeStack"])
def test_a_mistake_that_only_a_stack_makes_is_found(command, no_drawing, fault):
    line = f"impl=[scratch,torch] impl.scratch._target_=faults.in_scratch.{fault}"
    line += " train.epochs=1 train.clip_norm=0.1"
    assert command(line).verdict.kind == "agree"
    verdict = command(f"{line} seeds=2", status=1).verdict
    assert (verdict.kind, verdict.fault.step) == ("disagree", 1)


def test_a_subclass_does_not_inherit_stacking(command, no_drawing):
    mine = "+impl.mine._target_=faults.in_scratch.RaisesAtARateOf1"
    runs = command(f"impl=scratch {mine} seeds=2 train.epochs=1").runs
    indices = [load_history(run.folder / "seed1").stack_index for run in runs]
    assert indices == [StackIndex(1, 2), None]


def test_a_stack_that_was_half_saved_is_resumed_to_the_same_bits(
    command, results, no_drawing, monkeypatch
):
    def save(folder, **fields):
        if folder.name == "seed1":
            raise KeyboardInterrupt
        save_trial(folder, **fields)

    line = f"-m impl=torch {CHAOTIC} train.epochs=3 seeds=3"
    with monkeypatch.context() as patch:
        patch.setattr("lockstep.app.pipeline.fitting.save_trial", save)
        with pytest.raises(KeyboardInterrupt):
            command(line)
    assert len(weights_in(results)) == 1
    command(line)
    resumed = weights_in(results)
    command(f"{line} rerun=true")
    assert weights_in(results) == sorted(2 * resumed)


@pytest.mark.parametrize(
    ("line", "sizes"),
    [
        ("seeds=32 model=churn", [32]),
        ("seeds=33 model=churn", [16, 17]),
        ("seeds=3 model.hidden=[256,256]", [1, 1, 1]),
        ("seeds=5 train.batch_size=null", [1, 2, 2]),
    ],
)
def test_stacks_have_similar_and_limited_sizes(workers, line, sizes):
    job = job_for(f"{line} split.kind=cv")
    stacks = workers.get("scratch", TARGETS["scratch"]).trial_groups(job, fold=1)
    assert [len(stack) for stack in stacks] == sizes
    assert [trial_id for stack in stacks for trial_id in stack] == [
        p for p in job.trial_ids if p.fold == 1
    ]


def test_a_class_scales_the_limits_for_itself_alone():
    large = type("Large", (), {"stacks": True, "stacks_rates": True, "stack_scale": 4})
    assert Stacking.of(large) == (True, 4)
    assert Stacking.of(type("Child", (large,), {"stacks": True})) == (False, 1)
    plans = [job_for(line).first_trial.plan() for line in ("model=churn", "model.hidden=[256,256]")]
    assert [max_stack_size(plan, scale=4) for plan in plans] == [128, 6]
    large.stack_scale = 0.5
    with pytest.raises(ValueError, match="stack_scale should be a whole number"):
        Stacking.of(large)


def test_a_stack_holds_few_rows_at_a_time():
    trial = job_for("model=churn model.dropout=0.5").first_trial
    x = np.zeros((10**6, 9))
    plan = Plan(trial.spec, trial.schedule, x, x[:, :1])
    seeds = max_stack_size(plan)
    assert 1 < seeds <= ORDER_VALUES / len(x)
    block = next(StackedPlan(plan, list(range(seeds))).blocks(0, plan.total_steps))
    assert sum(array.size for array in (block.x, block.y, *block.masks.values())) <= BLOCK_VALUES
