"""Building the model of a user's file."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from zipfile import is_zipfile

from lockstep.check.frameworks.model import Model
from lockstep.check.process.places import current_place
from lockstep.check.process.user_file import KERAS_WEIGHTS, UserFile
from lockstep.core.text import suggest
from lockstep.errors import BadInput

CREATED_AT: dict[int, str | None] = {}  # the user's line that made each layer, by the layer's id
UNKNOWN_OBJECT = re.compile(r"(?:Could not locate|Unknown) [a-z_ ]+:? '([^']+)'")


def build_model(file: UserFile) -> Model:
    """Return a new model, with the weights that the file gives it."""
    built = _load_saved(file) if file.source.is_saved_model else _call_builder(file)
    if "keras" in sys.modules and isinstance(built, sys.modules["keras"].Model):
        from lockstep.check.frameworks.keras_model import KerasModel

        return KerasModel(file, built)
    if "flax" in sys.modules:
        from lockstep.check.frameworks.flax_build import flax_model

        if model := flax_model(file, built):
            return model
    if "torch" in sys.modules and isinstance(built, tuple | list | sys.modules["torch"].nn.Module):
        from lockstep.check.frameworks.torch_model import TorchModel

        return TorchModel(file, built)
    raise BadInput(
        f"{file.source.builder or 'build'}() should return a Keras 3 model, a PyTorch or Flax "
        f"module or (module, optimizer, loss_fn), but returned {type(built).__name__}."
    )


def load_keras_file(path: Path) -> Any:
    """Load a saved model as Keras does by default, which runs no code from the file."""
    import keras

    # Keras 3 can't restore the losses that an older one wrote into an HDF5 file.
    return keras.saving.load_model(path, compile=path.suffix == ".keras", safe_mode=True)


def code_needed(error: Exception) -> tuple[str, str] | None:
    """Return the user's code that Keras lacked to load a model, and the argument that gives it."""
    if unknown := UNKNOWN_OBJECT.search(str(error)):
        name = unknown[1].rpartition(">")[2]
        return f"{name}, which is not part of Keras", f'custom_objects={{"{name}": {name}}}'
    if re.search("safe_mode|unsafe_deserialization", str(error)):
        return "a Python lambda, which Keras loads only if told to trust it", "safe_mode=False"
    return None


def brief(error: Exception) -> str:
    """Keras' errors may quote the whole configuration of a model."""
    return textwrap.shorten(f"{type(error).__name__}: {error}", 200, placeholder=" ...")


def _load_saved(file: UserFile) -> Any:
    path = file.source.path
    if path.suffix == ".keras" and not is_zipfile(path):
        raise BadInput(
            "It is damaged, or is no Keras 3 model: a .keras file is a zip archive, and this is "
            "not. Copy or save it again. If Keras 2 wrote it, rename it to end in .h5."
        )
    with file.running("Loading it"):
        try:
            return load_keras_file(path)
        except ImportError:
            raise
        except Exception as error:
            raise BadInput(_loading_advice(path, error)) from error


def _loading_advice(path: Path, error: Exception) -> str:
    if needed := code_needed(error):
        return (
            f"The saved model uses {needed[0]}. If you trust the file, load it inside build() in "
            f'a Python file, with keras.saving.load_model("{path.name}", {needed[1]}).'
        )
    if "No model config" in str(error):
        return KERAS_WEIGHTS.format(path.name)
    return (
        "Keras can't load it. If it is damaged, copy or save it again. Otherwise, load it inside "
        f"build() in a Python file. Keras raised {brief(error)}"
    )


def _call_builder(file: UserFile) -> Any:
    name = file.source.builder or "build"
    if not callable(builder := getattr(file.module, name, None)):
        if not file.source.builder:
            raise BadInput(
                "It has neither NETWORK and train(), nor build(). To name a class or a function, "
                f"write {file.source.name()}:NAME. See also check --template."
            )
        names = [key for key, value in vars(file.module).items() if callable(value)]
        raise BadInput(f"It has no class or function {name}. {suggest(name, names)}")
    with file.running(f"{name}()"), _noting_places():
        return builder(**_required_rngs(builder))


def _required_rngs(builder: Any) -> dict[str, Any]:
    """An NNX class counts as one without arguments if it requires only `rngs`."""
    if (nnx := sys.modules.get("flax.nnx")) is None:
        return {}
    function: Any = (
        inspect.getattr_static(builder, "__init__") if inspect.isclass(builder) else builder
    )
    rngs = inspect.signature(function).parameters.get("rngs")
    return {"rngs": nnx.Rngs(0)} if rngs and rngs.default is rngs.empty else {}


@contextmanager
def _noting_places() -> Iterator[None]:
    def noting(initialise: Any) -> Any:
        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            CREATED_AT[id(self)] = current_place()
            initialise(self, *args, **kwargs)

        return __init__

    def noting_made(make: Any) -> Any:
        def __call__(cls: Any, *args: Any, **kwargs: Any) -> Any:
            CREATED_AT[id(module := make(cls, *args, **kwargs))] = current_place()
            return module

        return __call__

    bases = [sys.modules["keras"].Operation] if "keras" in sys.modules else []
    bases += [sys.modules["torch"].nn.Module] if "torch" in sys.modules else []
    with ExitStack() as stack:
        for base in bases:
            stack.enter_context(patch.object(base, "__init__", noting(base.__init__)))
        if "flax.nnx" in sys.modules:  # Its modules don't call their base's __init__.
            maker = type(sys.modules["flax.nnx"].Module)
            stack.enter_context(patch.object(maker, "__call__", noting_made(maker.__call__)))
        yield
