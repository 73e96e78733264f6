"""The file in which each implementation describes itself."""

import inspect

import pytest
from support import ROOT

from lockstep.config.frameworks import explain_missing_framework
from lockstep.core import keras_defaults
from lockstep.core.implementations import default_implementations, implementations
from lockstep.core.source_hash import own_packages
from lockstep.reporting.style import impl_style
from lockstep.results import conventions


def test_all_is_three_of_the_four():
    assert list(implementations()) == ["scratch", "keras", "torch", "jax"]
    assert default_implementations() == ("scratch", "keras", "torch")


def test_a_new_framework_is_a_folder_and_a_file(tmp_path, monkeypatch, request):
    files = {
        "conf/impl/tiny.yaml": "tiny: {_target_: tiny_impl.trainer.Trainer}",
        "tiny_impl/__init__.py": "raise SystemExit('describing it must not import it')",
        "tiny_impl/implementation.yaml": "{order: 5, requires: [no_such_library], "
        "line: {color: '#123456', width: 1, dashes: solid}}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("lockstep.core.implementations.CONF", tmp_path / "conf")
    implementations.cache_clear()
    request.addfinalizer(implementations.cache_clear)

    assert "tiny_impl" in own_packages()
    assert impl_style("tiny").color == "#123456"
    assert "no_such_library is not" in explain_missing_framework("tiny_impl.trainer.Trainer")


def test_every_run_has_its_own_colour():
    names = [*implementations(), "torch_cuda", "jax_cuda", "mine"]
    assert len({impl_style(name).color for name in names}) == len(names)


@pytest.mark.parametrize("name", implementations())
def test_each_convention_has_a_topic_that_is_asked_for(name):
    source = inspect.getsource(conventions)
    assert [t for t in implementations()[name].conventions if f'yield "{t}"' not in source] == []


@pytest.mark.parametrize("name", implementations())
def test_the_implementations_have_the_same_files(name):
    shared = {"activations", "layers", "losses", "native", "network", "optimizers", "trainer"}
    assert shared <= {file.stem for file in (ROOT / f"{name}_impl").glob("*.py")}


def test_check_knows_the_same_defaults_of_keras():
    """`check` has its own copy, because an autograder has no library that reads YAML."""
    constants = implementations()["keras"].constants
    assert constants["leak"] == keras_defaults.LEAKY_RELU_SLOPE
    assert constants["norm_eps"] == keras_defaults.NORM_EPS
