"""Starting JAX on a GPU. The harness makes that the only device, so arrays go there unasked."""

import jax

from jax_impl import native
from jax_impl.compiling import add_flags
from lockstep_spec import Array, Schedule, Spec
from lockstep_spec.native import AfterEpoch


def start_gpu(*flags: str) -> None:
    """Start XLA with these flags, or say why it can't use a GPU."""
    add_flags(*flags)
    try:
        jax.devices("cuda")
    except (RuntimeError, AssertionError) as error:  # the latter, if it has no device at all
        raise RuntimeError(
            'JAX finds no NVIDIA GPU. It needs one, and its plugin: pip install "jax[cuda13]". '
            "To train on the CPU, use device=cpu."
        ) from error


def fit(spec: Spec, schedule: Schedule, x: Array, y: Array, after_epoch: AfterEpoch) -> None:
    """Train with `mode=native`, which leaves the GPU's defaults as they are."""
    start_gpu()
    native.fit(spec, schedule, x, y, after_epoch)
