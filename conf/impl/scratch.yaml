scratch:
  _target_: scratch_impl.trainer.ScratchTrainer
