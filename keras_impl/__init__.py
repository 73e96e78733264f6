"""The network in Keras, with Keras' layers, losses and optimizers."""

import os

# The trainer uses TensorFlow. Keras reads its backend once, when it is imported.
os.environ["KERAS_BACKEND"] = "tensorflow"

# For a small network XLA compiles far longer than it trains. With its older code generator, and all
# the code in one piece, that takes less than half as long. A user's own flags come last, and win.
XLA_FLAGS = (
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true",
    "--xla_cpu_parallel_codegen_split_count=1",
)
os.environ["XLA_FLAGS"] = " ".join([*XLA_FLAGS, os.environ.get("XLA_FLAGS", "")]).strip()
