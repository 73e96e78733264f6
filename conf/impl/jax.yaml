jax:
  _target_: jax_impl.trainer.JaxTrainer
  native: jax_impl.native.fit
  skip_if_missing: false
  cuda:
    _target_: jax_impl.cuda.CudaTrainer
    native: jax_impl.gpu.fit
