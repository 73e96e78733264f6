keras:
  _target_: keras_impl.trainer.KerasTrainer
