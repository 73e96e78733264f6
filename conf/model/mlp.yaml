name: mlp
hidden: [32]
activation: relu
