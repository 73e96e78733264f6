name: rmsprop
lr: 0.001
rho: 0.99
eps: 1.0e-8
