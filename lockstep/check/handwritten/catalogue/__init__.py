"""Known mistakes and conventions. Each is a formula that takes the place of one of the reference's.

They are grouped by the field of a `ReferenceConfig` or a `Layer` that names them. Above each group stands
the formula that is right.
"""

from lockstep.check.handwritten.catalogue import forward, gradient, loss, update
from lockstep.check.handwritten.catalogue.variation import Variation

CATALOGUE: dict[str, dict[str, Variation]] = {
    "product": forward.PRODUCT,
    "squash": forward.SQUASH,
    "running_variance": forward.RUNNING_VARIANCE,
    "norm_mode": forward.NORM_MODE,
    "dropout_mode": forward.DROPOUT_MODE,
    "error": loss.ERROR,
    "guarding": loss.GUARDING,
    "divisor": loss.DIVISOR,
    "penalty_divisor": loss.PENALTY_DIVISOR,
    "slope": gradient.SLOPE,
    "back": gradient.BACK,
    "bias_gradient": gradient.BIAS_GRADIENT,
    "batching": update.BATCHING,
    "clipping": update.CLIPPING,
    "velocity": update.VELOCITY,
    "root": update.ROOT,
    "correction": update.CORRECTION,
    "clock": update.CLOCK,
}
