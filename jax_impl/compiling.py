"""How XLA compiles, and JAX's cache that keeps the compiled code between commands."""

import os

import jax
import platformdirs

# A user's own flags come last, and win. XLA ignores any of these options that it doesn't know.
CPU_OPTIONS = (
    "xla_cpu_disable_new_fusion_emitters=true",  # the older code generator is twice as quick
    "xla_cpu_small_while_loop_byte_threshold=1000000",  # a small step's loop becomes one kernel
)
XLA_FLAGS = (
    f"--xla_backend_extra_options={','.join(CPU_OPTIONS)}",
    "--xla_cpu_parallel_codegen_split_count=1",
)
MAX_CACHE_BYTES = 2**28


def configure() -> None:
    """Set XLA's flags and the cache. It has no effect once JAX has compiled anything."""
    os.environ["XLA_FLAGS"] = " ".join([*XLA_FLAGS, os.environ.get("XLA_FLAGS", "")]).strip()
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update(
            "jax_compilation_cache_dir", str(platformdirs.user_cache_path("lockstep") / "jax")
        )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
