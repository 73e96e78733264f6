# @package _global_
# titanic_two_layer, and a fourth implementation that makes its tutorial's mistake. This one fails.
defaults:
  - titanic_two_layer
  - _self_

impl:
  tutorial:
    _target_: lockstep.examples.wrong_gradient.TutorialTrainer

# Small positive inputs, like the tutorial's, hide the mistake. With standardised ones it shows.
preprocess:
  scale: minmax
# The same distance in a tenth of the steps.
optimizer:
  lr: 0.1
train:
  epochs: 5000
