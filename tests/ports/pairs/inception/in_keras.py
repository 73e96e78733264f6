"""Four parallel branches, trained with momentum and a decaying learning rate."""

import keras
from keras import layers


def build():
    image = keras.Input((9, 9, 3))
    x = layers.Conv2D(6, 3, activation="relu", name="stem")(image)
    point = layers.Conv2D(4, 1, activation="relu", name="point")(x)
    square = layers.Conv2D(4, 1, activation="relu", name="square_reduce")(x)
    square = layers.Conv2D(4, 3, padding="same", activation="relu", name="square")(square)
    cross = layers.Conv2D(4, (1, 5), padding="same", activation="relu", name="row")(x)
    cross = layers.Conv2D(4, (5, 1), padding="same", activation="relu", name="column")(cross)
    pooled = layers.AveragePooling2D(3, strides=1, padding="same", name="pool")(x)
    pooled = layers.Conv2D(4, 1, activation="relu", name="pool_project")(pooled)
    x = layers.Concatenate(name="mixed")([point, square, cross, pooled])
    x = layers.GlobalAveragePooling2D(name="average")(x)
    model = keras.Model(image, layers.Dense(3, name="logits")(x))
    schedule = keras.optimizers.schedules.ExponentialDecay(0.05, decay_steps=1, decay_rate=0.98)
    model.compile(
        optimizer=keras.optimizers.SGD(schedule, momentum=0.9),
        loss=keras.losses.CategoricalCrossentropy(from_logits=True),
    )
    return model
