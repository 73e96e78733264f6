import keras
import tensorflow as tf

import keras_impl.activations
import keras_impl.trainer
from faults import LATE_STEP, SLIGHTLY
from keras_impl.trainer import KerasTrainer

# Each class has a worker process to itself, so it may change the modules that it uses.


@tf.custom_gradient
def sigmoid_with_tanh_slope(z):
    a = tf.sigmoid(z)
    return a, lambda d_a: d_a * (1 - a**2)


class WrongDerivative(KerasTrainer):
    def __init__(self, spec):
        keras_impl.activations.ACTIVATIONS["sigmoid"] = lambda z: sigmoid_with_tanh_slope(z)
        super().__init__(spec)


class SummedBias(KerasTrainer):
    def gradients(self, x, y, masks, row_weights):
        result = super().gradients(x, y, masks, row_weights)
        summed = {n: g * x.shape[0] if "bias" in n else g for n, g in result.gradients.items()}
        return result._replace(gradients=summed)


class StockAdam(KerasTrainer):
    def __init__(self, spec):
        keras_impl.trainer.build_optimizer = lambda settings: keras.optimizers.Adam()
        super().__init__(spec)


class ShortBatch(KerasTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        mean = self.loss
        self.loss = lambda y, z, row_weights: mean(y, z, tf.sign(row_weights))


class Late(KerasTrainer):
    def gradients(self, x, y, masks, row_weights):
        result = super().gradients(x, y, masks, row_weights)
        right = result.gradients["dense2.bias"]
        late = self.optimizer.iterations + 1 >= LATE_STEP
        result.gradients["dense2.bias"] = tf.where(late, right * SLIGHTLY, right)
        return result
