"""A dense classifier of log probabilities whose loss weights the classes."""

import keras
from keras import layers, ops

CLASS_WEIGHTS = [0.5, 1.0, 4.0]


class WeightedCrossentropy(keras.losses.CategoricalCrossentropy):
    def call(self, y_true, y_pred):
        weights = ops.sum(y_true * ops.convert_to_tensor(CLASS_WEIGHTS, y_true.dtype), axis=-1)
        return weights * super().call(y_true, y_pred)


def build():
    model = keras.Sequential(
        [
            keras.Input((9,)),
            layers.Dense(16, activation="selu", name="first"),
            layers.Dropout(0.2, name="dropout"),
            layers.Dense(16, activation="tanh", name="second"),
            layers.Dense(3, activation="log_softmax", name="classes"),
        ]
    )
    model.compile(optimizer=keras.optimizers.SGD(0.02), loss=WeightedCrossentropy(from_logits=True))
    return model
