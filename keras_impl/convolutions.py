"""Have XLA compile the convolutions that it is faster at. They stay Keras' own.

In float64, XLA hands a convolution to the YNNPACK library if it has no stride, and more than 16
channels on one side. That beats TensorFlow's kernels. Any other convolution becomes a loop that is
up to ten times slower than they are. In float32, TensorFlow's kernels are always the faster ones.
"""

from functools import cache

import keras
import tensorflow as tf

from keras_impl.network import Network
from lockstep_spec import Spec
from lockstep_spec.layers import Conv2d

LIBRARY_CHANNELS = 17
MIN_CHANNELS = 16  # so common a width is worth an extra filter of zeros, whose output is dropped
MIN_PIXELS = 100  # on a smaller image, compiling takes longer than it saves


def compile_convolutions(spec: Spec, network: Network) -> None:
    """Make each suitable `Conv2D` of the network run a compiled version of its own `call`."""
    for node in spec.network.nodes_of(Conv2d):
        layer, (height, width, filters) = network.layers[node.name], node.output.axes
        if isinstance(layer, keras.Sequential):  # it pads the image first
            layer = layer.layers[-1]
        if (
            spec.precision == "float64"
            and type(layer) is keras.layers.Conv2D
            and node.spec.stride == 1
            and max(node.input.features, filters) >= MIN_CHANNELS
            and height * width >= MIN_PIXELS
            and xla_has_library()
        ):
            _compile(layer, reads_data=node.name not in network.symbolic.inputs)


@cache
def xla_has_library() -> bool:
    """Return whether XLA uses YNNPACK, which depends on how TensorFlow was built."""
    x = tf.zeros((8, 14, 14, 1), "float64")
    kernel = tf.zeros((3, 3, 1, LIBRARY_CHANNELS), "float64")
    convolve = tf.function(lambda *pair: keras.ops.conv(*pair), jit_compile=True, autograph=False)
    return "ynn" in convolve.experimental_get_compiler_ir(x, kernel)("optimized_hlo")


def _compile(layer: keras.layers.Conv2D, reads_data: bool) -> None:
    call, convolve = layer.call, layer.convolution_op

    def convolve_in_library(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if reads_data:  # or the compiled backward pass would compute a gradient that nothing uses
            x = tf.stop_gradient(x)
        if max(kernel.shape[2:]) < LIBRARY_CHANNELS:
            kernel = tf.pad(kernel, [(0, 0), (0, 0), (0, 0), (0, LIBRARY_CHANNELS - layer.filters)])
        return convolve(x, kernel)[..., : layer.filters]

    layer.convolution_op = convolve_in_library
    layer.call = tf.function(call, jit_compile=True, autograph=False)
