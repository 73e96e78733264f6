name: neuron
hidden: []
activation: relu  # unused until hidden layers are added
