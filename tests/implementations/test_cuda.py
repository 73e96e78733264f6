"""The trainers for `device=cuda`. These tests need an NVIDIA GPU, and skip without one."""

import shutil
from dataclasses import replace
from unittest.mock import patch

import pytest
import test_parity
from layer_cases import CASES as LAYER_CASES
from numpy.testing import assert_equal
from side_by_side import assert_same_results
from support import CHAOTIC, ROOT, TARGETS, impls, weights_in

from lockstep.training.history import StackIndex
from lockstep.training.workers.worker import RemoteTrainer

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs an NVIDIA GPU")

FRAMEWORKS = ("torch", "jax")
CASES = test_parity.CASES | LAYER_CASES
PRESETS = sorted(file.stem for file in ROOT.glob("conf/experiment/*.yaml"))
PRESETS = [name for name in PRESETS if not name.startswith("wrong_")]
REPLAYED = ["everything at once", "RMSprop, Huber", "Nesterov, MAE", "AdamW, LayerNorm"]


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    """Give a framework's name, and keep its GPU worker warm."""
    name = request.param
    with patch.dict(TARGETS, {f"{name}_cuda": f"{name}_impl.cuda.CudaTrainer"}):
        yield name


@pytest.fixture
def on_gpu(framework, workers):
    def trainer(spec, stack_index=None):
        name = f"{framework}_cuda"
        return RemoteTrainer(workers.get(name, TARGETS[name]), spec, stack_index)

    return trainer


@pytest.mark.parametrize("case", CASES)
def test_every_number_of_every_step_is_the_same(framework, workers, case):
    assert_same_results(workers, *CASES[case].start(), others=[f"{framework}_cuda"])


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(
    ("case", "stack_index"),
    [
        *((case, None) for case in [*REPLAYED, "every image layer", "every text layer"]),
        ("everything at once", StackIndex(1, 3)),
        ("AdamW, LayerNorm", StackIndex(2, 3)),
    ],
)
def test_train_and_trace_give_the_same_bits(on_gpu, case, stack_index, precision):
    spec, steps, state = CASES[case].start()
    spec, state = replace(spec, precision=precision), state.astype(precision)
    masks = {name: mask.astype(precision) for name, mask in steps.masks.items()}
    x, y = steps.x.astype(spec.input_dtype), steps.y.astype(precision)
    steps, trainer = replace(steps, x=x, y=y, masks=masks), on_gpu(spec, stack_index)
    trainer.load(state)
    records = trainer.trace(steps)
    for _ in range(2):  # the first call records a graph, and the second only replays it
        trainer.load(state)
        assert trainer.train(steps).tolist() == [record.loss for record in records]
        assert_equal(trainer.state().tensors(), records[-1].state.tensors())
        assert trainer.state().step == len(steps)


def test_the_cpu_and_the_gpu_meet_in_one_verdict(framework, command):
    command(f"impl={framework} train.epochs=3")
    outcome = command(f"impl={framework} train.epochs=3 device=cuda")
    assert impls(outcome) == [framework, f"{framework}_cuda"]
    assert outcome.verdict.kind == "agree"


@pytest.mark.parametrize("line", [CHAOTIC, "precision=float32 model.norm=batch seeds=2"])
def test_round_off_is_not_called_a_bug(framework, command, line):
    outcome = command(f"impl={framework} device=[cpu,cuda] train.epochs=30 {line}")
    assert outcome.verdict.kind == "drift"


def test_a_mistake_on_the_cpu_is_found_beside_the_gpu(framework, command):
    line = f"experiment=wrong_gradient impl={framework} device=cuda train.epochs=3"
    fault = command(line, status=1).verdict.fault
    assert (fault.step, set(fault.between)) == (1, {"tutorial", f"{framework}_cuda"})


def test_a_sweep_trains_its_rates_in_one_stack(framework, command):
    grid = "optimizer=adamw optimizer.lr=0.001,0.01 seed=0,1 train.epochs=3"
    command(f"-m impl=[scratch,{framework}] device=cuda {grid}")
    for outcome in command.ending.outcomes:
        assert outcome.verdict.kind == "agree"
        assert outcome.runs[1].results[0].cost["seeds_in_stack"] == 4


def test_a_run_repeats_its_own_bits_in_a_new_process(framework, command, workers, results):
    network = "dataset=digits dataset.image=[8,8] model=resnet precision=float32"
    for _ in range(2):
        command(f"impl={framework} device=cuda {network} train.epochs=2")
        workers.close()
    first, second = weights_in(results)
    assert first == second


@pytest.mark.long
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_agrees_or_drifts(command, public_data, preset):
    command(f"experiment={preset} impl=[torch,jax] device=[cpu,cuda]")
    for outcome in command.ending.outcomes:
        assert impls(outcome) == ["torch", "jax", "jax_cuda", "torch_cuda"]
        assert outcome.verdict.kind in ("agree", "drift")


def test_native_mode_learns(framework, command):
    [run] = command(f"impl={framework} device=cuda mode=native dataset=wine").runs
    assert run.results[0].scores["test_accuracy"] > 0.85
