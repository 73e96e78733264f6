"""A mistake in any layer for images or texts is placed at that layer, and in the right phase."""

import pytest
from support import verdict_of
from tiny_data import FEW_DIGITS, short_texts

SHORT = "train.epochs=1 model.bias_init=normal"
# The first pool's windows overlap, and it gets the ties that blank pixels make.
IMAGE_LAYERS = (
    "[{type:conv2d,filters:3,kernel:2},tanh,{type:max_pool,size:3,stride:1},"
    "{type:residual,body:[{type:conv2d,filters:3},batch_norm,relu]},avg_pool,"
    "{type:residual,body:[flatten,{type:dense,units:3}],shortcut:[global_avg_pool]}]"
)
TEXT_LAYERS = (
    "[{type:embedding,width:6},positions,{type:residual,body:[{type:attention,heads:2}]},"
    "{type:lstm,units:3},{type:gru,units:3},{type:residual,body:[mean],shortcut:[last]}]"
)
IMAGE_FAULTS = [
    ("FlipsTheKernel", "conv0", "forward"),
    ("FlipsTheKernelGoingBack", "conv1", "gradient"),
    ("AveragesTheKernelsGradient", "conv1", "gradient"),
    ("StartsTheMaximumAtZero", "pool0", "forward"),
    ("OverwritesTheWindow", "pool0", "gradient"),
    ("LetsEveryTieWin", "pool0", "gradient"),
    ("DividesByTheSide", "pool1", "forward"),
    ("DoesNotShareOut", "pool1", "gradient"),
    ("SumsTheImage", "pool2", "forward"),
    ("DividesByTheHeightGoingBack", "pool2", "gradient"),
    ("FlattensChannelsFirst", "flatten0", "forward"),
    ("UnflattensChannelsFirst", "flatten0", "gradient"),
    ("NormalisesEachPixel", "norm0", "forward"),
    ("CountsImagesAndNotPixels", "norm0", "forward"),
    ("TakesTheStatisticsAsConstants", "norm0", "gradient"),
    ("AveragesTheBranches", "residual0", "forward"),
    ("ForgetsTheShortcutGoingBack", "residual1", "gradient"),
]
TEXT_FAULTS = [
    ("ScalesTheEmbedding", "embedding0", "forward"),
    ("LosesRepeatedWords", "embedding0", "gradient"),
    ("CountsPositionsFromOne", "positions0", "forward"),
    ("AveragesOverTheTexts", "positions0", "gradient"),
    ("AddsOneToTheForgetGate", "lstm0", "forward"),
    ("PassesNothingBackThroughH", "lstm0", "gradient"),
    ("ResetsBeforeTheBias", "gru0", "forward"),
    ("GivesBothBiasesOneGradient", "gru0", "gradient"),
    ("ScalesByTheWholeWidth", "attention0", "forward"),
    ("AttendsToThePadding", "attention0", "forward"),
    ("PassesBackOnlyThroughTheValues", "attention0", "gradient"),
    ("CountsThePadding", "mean0", "forward"),
    ("CountsThePaddingGoingBack", "mean0", "gradient"),
    ("TakesTheLastPosition", "last0", "forward"),
    ("PassesBackToEveryToken", "last0", "gradient"),
]
FRAMEWORK_FAULTS = [
    ("keras", "PoolsWithTheMeansGradient", "pool0", "gradient"),
    ("keras", "HardGates", "lstm0", "forward"),
    ("keras", "AttentionWithoutAMask", "attention0", "forward"),
    ("torch", "StockFlatten", "flatten0", "forward"),
    ("torch", "ReflectsAtTheEdge", "conv1", "forward"),
    ("torch", "FreezesTheUnknownWord", "embedding0", "gradient"),
    ("torch", "DetachesKeysAndValues", "attention0", "gradient"),
    ("jax", "PoolsWithTheMeansGradient", "pool0", "gradient"),
    ("jax", "PadsCircularly", "conv0", "forward"),
    ("jax", "ReadsBackwards", "gru0", "forward"),
    ("jax", "StopsTheEmbeddingsGradient", "embedding0", "gradient"),
]
# Each fault starts a process, so the default tests have one for each way of finding a layer.
BY_DEFAULT = {
    *("FlipsTheKernel", "OverwritesTheWindow", "LetsEveryTieWin", "ForgetsTheShortcutGoingBack"),
    *("LosesRepeatedWords", "AttendsToThePadding", "PassesBackOnlyThroughTheValues"),
}
CASES = [
    pytest.param(name, *place, precision, marks=[] if is_default else [pytest.mark.long])
    for name, *place in IMAGE_FAULTS + TEXT_FAULTS
    for precision in ("float64", "float32")
    for is_default in [name in BY_DEFAULT and precision == "float64"]
]


def line_for(layer, folder):
    """Return the overrides of the network that has this layer."""
    if layer in {layer for _, layer, _ in TEXT_FAULTS}:
        return f"{short_texts(folder)} model.layers={TEXT_LAYERS} {SHORT}"
    return f"{FEW_DIGITS} model.layers={IMAGE_LAYERS} {SHORT}"


def assert_is_placed(verdict, impl, layer, phase):
    assert verdict.kind == "disagree"
    fault = verdict.fault
    found = (fault.odd_one_out, fault.step, fault.layer, fault.difference.phase)
    assert found == (impl, 1, layer, phase), verdict.sentence
    assert layer in verdict.sentence


@pytest.mark.parametrize(("name", "layer", "phase", "precision"), CASES)
def test_a_students_mistake_is_placed(workers, tmp_path, name, layer, phase, precision):
    mine = f"impl=[scratch,torch] +impl.mine._target_=faults.in_layers.{name}"
    verdict = verdict_of(f"{line_for(layer, tmp_path)} {mine} precision={precision}", workers)
    assert_is_placed(verdict, "mine", layer, phase)


@pytest.mark.long
@pytest.mark.parametrize(("impl", "name", "layer", "phase"), FRAMEWORK_FAULTS)
def test_a_mistake_in_a_framework_is_placed(workers, tmp_path, impl, name, layer, phase):
    planted = f"impl.{impl}._target_=faults.in_{impl}_layers.{name}"
    planted += " impl=[scratch,torch,jax]" if impl == "jax" else ""
    verdict = verdict_of(f"{line_for(layer, tmp_path)} {planted}", workers)
    assert_is_placed(verdict, impl, layer, phase)


def test_a_students_correct_layer_agrees(workers, tmp_path):
    mine = "impl=[scratch,torch] +impl.mine._target_=faults.in_layers.LoopsCorrectly"
    assert verdict_of(f"{line_for('pool0', tmp_path)} {mine}", workers).kind == "agree"
