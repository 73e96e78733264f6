"""Choosing a device. `tests/implementations/test_cuda.py` has the tests that need a GPU."""

import shutil

import pytest
from support import config_for, job_for

from lockstep.config.messages import validate_config
from lockstep.core.child_process import python_environment
from lockstep.errors import BadInput


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("impl=[all,jax]", "scratch keras torch jax"),
        ("device=cuda", "scratch keras torch_cuda"),
        ("impl=[torch,jax] device=cuda", "torch_cuda jax_cuda"),
        ("impl=torch device=[cpu,cuda]", "torch torch_cuda"),
        ("impl=jax device=[cpu]", "jax"),
        ("impl=scratch +impl.mine_cuda._target_=mine.Trainer device=cuda", "scratch mine_cuda"),
    ],
)
def test_each_device_has_its_own_run(line, names):
    config = config_for(line)
    assert list(config.impl) == names.split()
    assert validate_config(config.model_dump(by_alias=True)).targets == config.targets


def test_the_device_is_no_part_of_the_job():
    assert job_for("impl=torch device=cuda").key() == job_for("impl=torch").key()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("impl=[scratch,keras] device=cuda", "scratch and keras can train only on the CPU"),
        ("device=gpu", "should be 'cpu' or 'cuda'"),
        ("device=[]", "Can't use device=\\[\\]"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(line, message):
    with pytest.raises(BadInput, match=message):
        config_for(line)


def test_only_a_gpu_run_sees_the_chosen_card(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert python_environment(1, gpu=True)["CUDA_VISIBLE_DEVICES"] == "3"
    assert python_environment(1)["CUDA_VISIBLE_DEVICES"] == "-1"


@pytest.mark.long
@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine without a GPU")
@pytest.mark.parametrize("mode", ["matched", "native"])
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_without_a_gpu_nothing_trains_on_the_cpu_instead(command, framework, mode):
    outcome = command(f"impl={framework} device=cuda mode={mode}", status=1)
    assert not outcome.runs
    assert "use device=cpu" in command.printed
