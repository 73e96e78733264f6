name: cnn
family: cnn
channels: [16, 32]  # a convolution for each, followed by its activation and pooling
kernel: 3
pool: max  # or avg, none. It halves the height and the width
activation: relu
hidden: []  # dense layers after the image is flattened
