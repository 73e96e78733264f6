torch:
  _target_: torch_impl.trainer.TorchTrainer
