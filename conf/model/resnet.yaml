name: resnet
family: resnet
channels: [16, 32]  # a stage for each. Every stage after the first halves the height and the width
blocks: 1  # residual blocks in each stage, each with two convolutions
kernel: 3
norm: batch
activation: relu
hidden: []  # dense layers after the mean over the image
