name: churn
hidden: [6, 6]
activation: relu
