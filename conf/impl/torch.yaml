torch:
  _target_: torch_impl.trainer.TorchTrainer
  native: torch_impl.native.fit
