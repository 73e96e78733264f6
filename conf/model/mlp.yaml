name: mlp
hidden: [64]
activation: relu
