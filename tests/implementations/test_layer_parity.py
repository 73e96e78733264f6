"""The layers for images and texts in all the implementations, side by side."""

from dataclasses import replace

import numpy as np
import pytest
from layer_cases import CASES, COMBINED, READERS, Texts, Ties
from numpy.lib.stride_tricks import sliding_window_view
from side_by_side import (
    assert_close,
    assert_same_results,
    assert_stays_float32,
    assert_train_and_trace_give_the_same_bits,
    pairs,
    trainers,
)
from support import by_default_only

from lockstep.models.texts import UNKNOWN
from lockstep_spec.layers import Last, MaxPool, Mean, Positions, Residual
from lockstep_spec.shapes import PADDING

EVERY_LAYER = ["every image layer", "every text layer"]
WITH_EVERY_LAYER = pairs(EVERY_LAYER, keras=EVERY_LAYER, jax=EVERY_LAYER)
TORCH_AND_THEN_THE_OTHERS = by_default_only(["torch"], ["torch", "keras", "jax"])


@pytest.mark.parametrize(("case", "framework"), pairs(CASES, keras=COMBINED, jax=COMBINED))
def test_every_number_of_every_step_is_the_same(workers, case, framework):
    assert_same_results(workers, *CASES[case].start(), others=[framework])


@pytest.mark.parametrize(("case", "framework"), WITH_EVERY_LAYER)
def test_train_and_trace_give_the_same_bits(workers, case, framework):
    assert_train_and_trace_give_the_same_bits(workers, *CASES[case].start(), [framework])


@pytest.mark.parametrize("framework", TORCH_AND_THEN_THE_OTHERS)
@pytest.mark.parametrize("case", EVERY_LAYER)
def test_float32_stays_float32(workers, case, framework):
    assert_stays_float32(workers, *CASES[case].start("float32"), others=[framework])


@pytest.mark.parametrize(("case", "framework"), WITH_EVERY_LAYER)
def test_a_prediction_does_not_depend_on_the_other_rows(workers, case, framework):
    spec, steps, state = CASES[case].start()
    for trainer in trainers(workers, spec, [framework]):
        trainer.load(state)
        alone = [trainer.outputs(row[None]) for row in steps.x]
        assert_close(np.concatenate(alone), trainer.outputs(steps.x))


@pytest.mark.parametrize("framework", TORCH_AND_THEN_THE_OTHERS)
def test_more_padding_changes_no_loss_and_no_prediction(workers, framework):
    case = Texts([*READERS, Residual((Mean(),), (Last(),))], length=9)
    weights = case.start()[2].weights
    results = []
    for length in (6, 9):  # the longest text has six words
        spec, steps, state = replace(case, length=length).start()
        [positions] = spec.network.nodes_of(Positions)[0].parameters
        state.weights.update(weights | {positions: weights[positions][:length]})
        for trainer in trainers(workers, spec, others=[framework]):
            trainer.load(state)
            results.append(np.append(trainer.train(steps), trainer.outputs(steps.x)))
    for result in results[1:]:
        assert_close(result, results[0])


def test_the_texts_include_empty_ones_and_unknown_words():
    _, tokens = CASES["every text layer"].inputs()
    assert tokens[1].tolist() == tokens[3].tolist() == [UNKNOWN, *[PADDING] * 5]
    assert tokens[5, 1] == UNKNOWN
    assert PADDING not in tokens[2]


@pytest.mark.parametrize("case", [name for name in CASES if isinstance(CASES[name], Ties)])
def test_the_cases_with_ties_have_many(case):
    spec, steps, state = CASES[case].start()
    [scratch] = trainers(None, spec, others=[])
    scratch.load(state)
    pool, images = spec.network.nodes_of(MaxPool)[0].spec, scratch.trace(steps)[-1].outputs["conv0"]
    windows = sliding_window_view(images, (pool.size, pool.size), (1, 2))
    winners = (windows == windows.max((-2, -1), keepdims=True)).sum((-2, -1))
    assert np.mean(winners[:, :: pool.step, :: pool.step] > 1) > 0.2
