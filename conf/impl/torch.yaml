torch:
  _target_: torch_impl.trainer.TorchTrainer
  native: torch_impl.native.fit
  skip_if_missing: false
  cuda:
    _target_: torch_impl.cuda.CudaTrainer
    native: torch_impl.cuda.fit
