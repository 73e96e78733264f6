"""Building the model of a user's file."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from lockstep.check.frameworks.model import Model
from lockstep.check.process.places import current_place
from lockstep.check.process.user_file import UserFile
from lockstep.core.text import suggest
from lockstep.errors import BadInput

CREATED_AT: dict[int, str | None] = {}  # the user's line that made each layer, by the layer's id


def build_model(file: UserFile) -> Model:
    """Return a new model, with the weights that the file gives it."""
    built = _load_saved(file) if file.source.is_saved_model else _call_builder(file)
    if "keras" in sys.modules and isinstance(built, sys.modules["keras"].Model):
        from lockstep.check.frameworks.keras_model import KerasModel

        return KerasModel(file, built)
    if "torch" in sys.modules and isinstance(built, tuple | list | sys.modules["torch"].nn.Module):
        from lockstep.check.frameworks.torch_model import TorchModel

        return TorchModel(file, built)
    raise BadInput(
        f"{file.source.builder or 'build'}() should return a Keras 3 model, a PyTorch module or "
        f"(module, optimizer, loss_fn), but returned {type(built).__name__}."
    )


def _load_saved(file: UserFile) -> Any:
    with file.running("Loading it"):
        import keras

        # Keras 3 can't restore the losses that an older one wrote into an HDF5 file.
        return keras.saving.load_model(
            file.source.path, compile=file.source.path.suffix == ".keras"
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
        return builder()


@contextmanager
def _noting_places() -> Iterator[None]:
    def noting(initialise: Any) -> Any:
        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            CREATED_AT[id(self)] = current_place()
            initialise(self, *args, **kwargs)

        return __init__

    bases = [sys.modules["keras"].Operation] if "keras" in sys.modules else []
    bases += [sys.modules["torch"].nn.Module] if "torch" in sys.modules else []
    with ExitStack() as stack:
        for base in bases:
            stack.enter_context(patch.object(base, "__init__", noting(base.__init__)))
        yield
