"""Which runs use a GPU. The device is part of a run's name and not of its job, so that runs on the
CPU and on a GPU meet in one verdict."""

GPU_SUFFIX = "_cuda"

# A framework that finds a GPU would use it unasked, and one that finds none would fall back to the
# CPU. A worker's environment rules out both.
CPU_VARIABLES = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
GPU_VARIABLES = {
    "JAX_PLATFORMS": "cuda",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the workers share the card
}


def gpu_name(impl: str) -> str:
    return impl + GPU_SUFFIX


def is_on_gpu(impl: str) -> bool:
    return impl.endswith(GPU_SUFFIX)
