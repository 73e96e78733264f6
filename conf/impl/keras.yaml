keras:
  _target_: keras_impl.trainer.KerasTrainer
  native: keras_impl.native.fit
  skip_if_missing: false
