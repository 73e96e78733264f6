scratch:
  _target_: scratch_impl.trainer.ScratchTrainer
  native: scratch_impl.native.fit
