"""A user's file as the process that runs it sees it."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from lockstep.check.process.places import place_of, set_checked_file
from lockstep.core.shell import install_command
from lockstep.errors import BadInput

JAX_EXTRA = ("jax", "jaxlib", "flax", "optax")
FRAMEWORKS = ("keras", "tensorflow", "torch", *JAX_EXTRA)
FRAMEWORK_TIME_FACTOR = 6  # a framework's calls get this many times the limit
SAVED_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
IN_BUILD = "Give a Python file whose build() makes the model and"
TORCH_WEIGHTS = (
    f"It is a PyTorch checkpoint, and the model's code is needed too. {IN_BUILD} loads the "
    'weights, as with module.load_state_dict(torch.load("{}")).'
)
KERAS_WEIGHTS = (
    f'It holds Keras weights, and no model. {IN_BUILD} calls model.load_weights("{{}}").'
)
FLAX_WEIGHTS = (
    f"It holds Flax weights, and no model. {IN_BUILD} loads them, as with "
    'flax.serialization.msgpack_restore(Path("{}").read_bytes()).'
)
EXPORTED = (
    "It is an exported graph, and only Keras, PyTorch and Flax models can be run. "
    f"{IN_BUILD} loads its weights."
)
NOT_MODELS = {  # what to say about a file, by the end of its name
    (".pt", ".pth", ".ckpt"): TORCH_WEIGHTS,
    (".weights.h5",): KERAS_WEIGHTS,
    (".msgpack",): FLAX_WEIGHTS,
    (".safetensors",): f"It holds weights, and no model. {IN_BUILD} loads them from {{}}.",
    (".onnx", ".tflite", ".pb"): EXPORTED,
}


class Source(NamedTuple):
    """A file to check, and the class or function in it that makes the model."""

    path: Path
    builder: str | None = None  # None stands for build()

    @classmethod
    def parse(cls, path: Path) -> "Source":
        """Read `nets.py:Net` as a file and a name, unless a file has that whole name."""
        file, _, name = path.name.rpartition(":")
        if file and name.isidentifier() and not path.exists():
            return cls(path.with_name(file), name)
        return cls(path)

    @property
    def is_saved_model(self) -> bool:
        return self.path.suffix.lower() in SAVED_KERAS_SUFFIXES

    def name(self, in_full: bool = False) -> str:
        file = str(self.path) if in_full else self.path.name
        return f"{file}:{self.builder}" if self.builder else file


class UserFile:
    """The loaded file. Every call of its code belongs inside `running`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.module = ModuleType("network_under_check")
        self.model: Any = None  # the framework's model, once it is built
        self.printed_at: str | None = None
        self.call: tuple[str, float] | None = None  # what is running now, and since when

    @property
    def time_limit(self) -> float:
        uses_framework = any(name in sys.modules for name in FRAMEWORKS)
        return self.seconds * (FRAMEWORK_TIME_FACTOR if uses_framework else 1)

    def load(self, source: Source) -> None:
        """Run the file, though not as `__main__`, so that a script's own training stays out."""
        self.source, self.model, self.printed_at = source, None, None
        self.module = sys.modules["network_under_check"] = ModuleType("network_under_check")
        self.module.__file__ = str(source.path)
        set_checked_file(source.path)
        for endings, message in NOT_MODELS.items():
            if source.path.name.lower().endswith(endings):
                raise BadInput(message.format(source.path.name))
        if source.is_saved_model:
            return
        if b"\0" in (code := source.path.read_bytes()):
            raise BadInput(
                "It is neither Python code nor a saved Keras model (.keras or .h5). "
                f"{IN_BUILD} loads any weights."
            )
        with self.running("Loading it"):
            if b"KERAS_BACKEND" in code:
                import_module("keras")  # Only its TensorFlow backend can be traced.
            SourceFileLoader(self.module.__name__, str(source.path)).exec_module(self.module)

    @contextmanager
    def running(self, doing: str) -> Iterator[None]:
        """Limit the time of a call of the user's code, and turn its exceptions into `BadInput`."""
        self.call = (doing, time.monotonic())
        try:
            yield
        except BadInput:
            raise
        except (Exception, SystemExit) as error:
            raise BadInput(f"{doing} raised {_describe(error)}") from error
        finally:
            self.call = None


def _describe(error: BaseException) -> str:
    text = f"{type(error).__name__}: {getattr(error, 'msg', error)}".rstrip(": ")
    text = re.sub(r"\x1b\[\d+m", "", text)  # Keras puts parts of its messages in bold.
    if isinstance(error, ModuleNotFoundError) and error.name in JAX_EXTRA:
        text += f". To install it, run in Lockstep's source folder: {install_command('.[jax]')}"
    elif isinstance(error, ModuleNotFoundError) and error.name in FRAMEWORKS:
        text += f". To install it, run: {install_command(error.name)}"
    place = place_of(error)
    return f"{text}\nAt {place}" if place else text
