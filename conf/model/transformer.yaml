name: transformer
family: transformer
embedding: 64  # the width of a word's vector, in every block
blocks: 1
heads: 4
feedforward: 128  # the width of the hidden layer in each block
activation: relu
hidden: []  # dense layers after the mean over the text
