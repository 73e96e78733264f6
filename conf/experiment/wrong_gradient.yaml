# @package _global_
# titanic_two_layer with an extra implementation that has the tutorial's bug, so they disagree.
defaults:
  - titanic_two_layer
  - _self_

impl:
  tutorial:
    _target_: lockstep.examples.wrong_gradient.TutorialTrainer

# Small positive inputs, like the tutorial's, hide the bug. With standardised inputs it shows.
preprocess:
  scale: minmax
# Ten times the learning rate, for a tenth of the steps.
optimizer:
  lr: 0.1
train:
  epochs: 5000
