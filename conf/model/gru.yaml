name: gru
family: gru
embedding: 64  # the width of a word's vector
norm: layer  # it follows the embedding
units: [64]  # a recurrent layer for each
pool: mean  # or last: the text's vector is the mean of the states, or the last state
hidden: []  # dense layers after that
activation: relu  # of those dense layers
