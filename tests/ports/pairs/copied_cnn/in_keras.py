"""A CNN with two branches, whose weights come from a seeded generator."""

import keras
import numpy as np
from keras import layers


def build():
    image = keras.Input((8, 8, 3))
    x = layers.Conv2D(5, 3, use_bias=False, name="stem")(image)
    x = layers.ReLU(name="relu")(layers.BatchNormalization(name="stem_norm")(x))
    left = layers.Conv2D(2, 1, activation="tanh", name="left")(x)
    right = layers.Conv2D(2, 3, padding="same", activation="tanh", name="right")(x)
    x = layers.MaxPooling2D(name="pool")(layers.Concatenate(name="join")([left, right]))
    x = layers.Dense(10, activation="tanh", name="hidden")(layers.Flatten(name="flatten")(x))
    x = layers.Dense(10, activation="tanh", name="square")(x)
    model = keras.Model(image, layers.Dense(3, name="logits")(x))

    rng = np.random.default_rng(0)
    for name in ("stem", "left", "right", "hidden", "square", "logits"):
        layer = model.get_layer(name)
        layer.set_weights([rng.normal(0, 0.2, weight.shape) for weight in layer.weights])
    model.get_layer("stem_norm").set_weights(list(rng.uniform(0.3, 1.5, (4, 5))))
    return model
