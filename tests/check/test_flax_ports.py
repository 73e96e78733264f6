"""`check` with a Flax side: correct ports, planted faults, and the ways to write a Flax file."""

import pytest
from ports.flax_faults import FLAX_FAULTS, flax_pairs
from ports.planting import assert_exactly, assert_found, plant, write
from ports.unusual_flax import FLAX, ROWS, UNUSUAL_FLAX, in_linen, in_nnx, in_torch, with_key
from support import ROOT

from lockstep.check.check import check, load
from lockstep.check.convert import Refused, convert
from lockstep.check.ports.batches import InputOptions
from lockstep.errors import BadInput

pytestmark = pytest.mark.slow
LONG = pytest.mark.long


@pytest.mark.parametrize("files", flax_pairs(always="clipped_gru-linen-keras"))
def test_a_correct_flax_port_has_no_bug(files, processes):
    report = processes.check(*files)
    assert report.passed, report
    covered = " ".join(report.covered)
    assert "So were the gradients of the paired weights." in covered, report
    assert "Loss: the two were compared" in covered, report
    assert "The rules that reproduce their updates were compared" in covered, report


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[LONG] * (name != "batch_norm_eps")) for name in FLAX_FAULTS]
)
def test_a_fault_in_flax_is_placed_and_named(name, processes, tmp_path):
    faults = [FLAX_FAULTS[name]]
    assert_found(processes.check(*plant(faults, tmp_path)), faults)


def test_the_flax_template_matches(processes):
    templates = ROOT / "lockstep/check/templates"
    assert processes.check(templates / "in_torch.py", templates / "in_flax.py").verdict == "match"


@LONG
@pytest.mark.parametrize("name", UNUSUAL_FLAX)
def test_an_unusual_flax_file_has_only_its_conventions(name, processes, tmp_path):
    model, port, patterns = UNUSUAL_FLAX[name]
    report = processes.check(*write(tmp_path, model, port))
    assert report.passed, report
    assert_exactly(report, patterns)


@LONG
def test_computed_weights_are_not_checked(processes, tmp_path):
    model = in_torch("nn.Linear(4, 3)", "m[0](x)", ROWS)
    report = processes.check(*write(tmp_path, model, in_linen("nn.WeightNorm(nn.Dense(3))(x)")))
    assert report.verdict == "not checked", report


@LONG
def test_a_step_without_the_optimizer_is_not_checked(processes, tmp_path):
    model, port, _ = UNUSUAL_FLAX["adam"]
    port += "def step(state, loss_fn, x, y): return state"
    report = processes.check(*write(tmp_path, model, port))
    assert report.verdict == "not checked", report
    assert "never passes gradients to the optimizer" in report.not_checked[0]


@LONG
def test_a_flag_of_unknown_meaning_is_named(processes, tmp_path):
    model, port, _ = UNUSUAL_FLAX["mode_by_another_name"]
    port = port.replace("is_eval", "still")
    with pytest.raises(BadInput, match=r"b\.py: Its __call__ requires `still`"):
        processes.check(*write(tmp_path, model, port))
    report = processes.check(*write(tmp_path, model, port.replace("still):", "still=False):")))
    assert "`still` of __call__ in b.py was left at its default" in " ".join(report.notes)


@LONG
def test_a_constant_dropout_key_is_a_bug(processes, tmp_path):
    report = processes.check(*write(tmp_path, *with_key("jax.random.key(0)")[:2]))
    assert_exactly(report, ["same random key at every step"])


@LONG
def test_weights_that_were_copied_into_flax_are_checked(processes, tmp_path):
    w = "np.arange(16, dtype='f4').reshape(4, 4) / 9"
    model = in_torch("nn.Linear(4, 4, bias=False)", "m[0](x)", ROWS)
    model = model.replace("P = m.parameters()", f"m[0].weight.data = torch.tensor({w})")
    port = f"{FLAX}def build(): return nn.Dense(4, use_bias=False), {{'kernel': ({w}).T}}"
    assert processes.check(*write(tmp_path, model, port), weights=True).verdict == "match"
    report = processes.check(*write(tmp_path, model, port.replace(".T}", "}")))
    assert_exactly(report, ["without a transpose"])


@LONG
def test_a_gru_is_not_converted_into_one_that_lacks_its_bias(processes, tmp_path):
    files = write(tmp_path, *UNUSUAL_FLAX["nnx_gru_lacks_a_bias"][:2])
    with pytest.raises(Refused, match="never has"):
        convert(processes.for_files(files), files, tmp_path / "out.msgpack", InputOptions())
    files.reverse()
    assert (
        convert(processes.for_files(files), files, tmp_path / "out.pt", InputOptions()).gap < 1e-5
    )


@LONG
def test_a_flax_class_alone_has_its_defaults_named(processes, tmp_path):
    layers = "nnx.Linear(4, 3, @), nnx.LayerNorm(3, @)"
    [file] = write(tmp_path, in_nnx(layers, "nnx.softmax(nnx.softmax(nnx.gelu(m[1](m[0](x)))))"))
    report = processes.check(file.with_name("a.py:Net"))
    assert_exactly(report, ["default of 1e-06", "tanh approximation", "softmax is applied twice"])


@pytest.mark.parametrize(
    ("built", "message"),
    [
        ("nn.Dense(1), optax.squared_error, optax.sgd(0.1)", "For Flax, build.. should return"),
        ("nn.Dense(1)", "doesn't say what its inputs look like"),
        ("TrainState(0, print, {}, None, None)", "apply method of a Linen module"),
    ],
)
def test_an_unusable_flax_file_gets_a_message(built, message, processes, tmp_path):
    code = f"{FLAX}from flax.training.train_state import TrainState\ndef build(): return {built}"
    with pytest.raises(BadInput, match=message):
        processes.check(*write(tmp_path, code))


def test_without_jax_a_flax_file_says_how_to_install_it(tmp_path):
    [file] = write(tmp_path, "import sys; sys.modules['flax'] = None\nimport flax")
    with pytest.raises(BadInput, match=r"To install it.*install .*\.\[jax\]"):
        check(file)


def test_keras_is_loaded_without_jax(processes, tmp_path):
    files = write(tmp_path, "import keras, sys\nassert 'jax' not in sys.modules")
    assert load(processes.for_files(files), files) == [False]


@LONG
@pytest.mark.parametrize("size", [7, 8])
def test_a_pools_padding_is_named_as_it_was_written(size, check_texts):
    """On an even size, the last window doesn't reach the padding after the image."""
    images = f"rng.normal(size=(5, 2, {size}, {size}))"
    model = in_torch("nn.Conv2d(2, 3, 1)", "F.max_pool2d(m[0](x), 3, 2, 1).mean((2, 3))", images)
    port = in_linen("nn.max_pool(nn.Conv(3, (1, 1))(x), (3, 3), (2, 2), PADDING).mean((1, 2))")
    report = check_texts(
        model, port.replace("PADDING", "[(0, 2), (0, 2)]" if size == 7 else "'SAME'")
    )
    assert_exactly(report, [r"1 before and 1 after.*use padding=\[\(1, 1\), \(1, 1\)\]"])
    assert check_texts(model, port.replace("PADDING", "[(1, 1), (1, 1)]")).verdict == "match"


@LONG
def test_a_mask_of_floats_is_not_enlarged(check_texts):
    inputs = f"{ROWS}, rng.integers(0, 2, (7, 3)).astype(float)"
    model = in_torch("nn.Linear(4, 3)", "m[0](x).relu() * (others[0] == 1)", inputs)
    port = in_linen("nn.relu6(nn.Dense(3)(x)) * (n == 1)")
    assert_exactly(check_texts(model, port), ["relu6"])


@LONG
def test_a_model_may_refuse_large_inputs(check_texts):
    forward = "m[0](x) if x.max() < 9 else 1 / 0"
    report = check_texts(in_torch("nn.Linear(4, 3)", forward, ROWS), in_linen("nn.Dense(3)(x)"))
    assert report.verdict == "match", report
    assert "a.py raises an error on inputs and biases 16 times as large" in " ".join(report.notes)


@LONG
def test_half_precision_is_a_difference_and_no_error(check_texts):
    model = in_torch("nn.Linear(4, 3)", "m[0](x).relu()", ROWS)
    port = in_linen("nn.relu(nn.Dense(3, dtype=jnp.bfloat16)(x))")
    assert check_texts(model, port).verdict == "bug"
