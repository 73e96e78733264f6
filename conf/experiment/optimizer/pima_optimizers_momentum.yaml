lr: 0.3
momentum: 0.8
