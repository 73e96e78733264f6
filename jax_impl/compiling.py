"""Compile functions with XLA. For a small network that takes far longer than the training."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jax_impl import cache

# They change nothing on a GPU, and a version of XLA that doesn't know one ignores it.
CPU_OPTIONS = (
    "xla_cpu_disable_new_fusion_emitters=true",  # the older code generator takes half as long
    "xla_cpu_small_while_loop_byte_threshold=1000000",  # a small loop becomes a single kernel
)
XLA_FLAGS = (
    f"--xla_backend_extra_options={','.join(CPU_OPTIONS)}",
    "--xla_cpu_parallel_codegen_split_count=1",
)


def add_flags(*flags: str) -> None:
    """Give XLA these flags for when it starts. A user's own flags come last, and win."""
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")]).strip()


def start() -> None:
    """Start XLA, which reads its flags only once."""
    add_flags(*XLA_FLAGS)
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # every result is needed at once
    cache.enable()
    jax.devices()


class Compiled:
    """Like `jax.jit`, but it repairs the cache, and does without options that XLA refuses."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any] = {}) -> None:
        self.function, self.options = jax.jit(function), dict(options)
        self.programs: dict[tuple[Any, ...], Callable[..., Any]] = {}  # by their arguments' shapes

    def __call__(self, *arguments: Any) -> Any:
        shapes = tuple([array.shape for array in jax.tree.leaves(arguments)])
        if shapes not in self.programs:
            self.programs[shapes] = self._compile(self.function.lower(*arguments))
        return self.programs[shapes](*arguments)

    def _compile(self, lowered: jax.stages.Lowered) -> Callable[..., Any]:
        with cache.emptied_if_damaged():
            try:
                return lowered.compile(self.options)
            except jax.errors.JaxRuntimeError:
                if not self.options:
                    raise
                return lowered.compile()
