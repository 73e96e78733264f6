"""`device=cuda`: the same network and step, compiled for an NVIDIA GPU."""

import jax

from jax_impl.gpu import start_gpu

# Left to itself, XLA adds in any order, picks kernels by timing them, and rounds to TF32.
start_gpu("--xla_gpu_deterministic_ops=true", "--xla_gpu_autotune_level=0")
jax.config.update("jax_default_matmul_precision", "highest")

from jax_impl.trainer import JaxTrainer  # noqa: E402  (it starts XLA, which reads its flags once)


class CudaTrainer(JaxTrainer):
    """A `JaxTrainer` on the GPU. Every method returns NumPy arrays, and so waits for the GPU."""

    stacks = stacks_rates = True
    stack_scale = 8
    block_values = 2**20
