"""Known mistakes and conventions. Each is a formula that replaces one of the reference's.

They are grouped by the config field that selects them. The comment above each group gives the
standard formula.
"""

from lockstep.check.handwritten.catalogue import forward, gradient, guards, loss, update
from lockstep.check.handwritten.catalogue.variation import Variation

CATALOGUE: dict[str, dict[str, Variation]] = {
    "linear_map": forward.LINEAR_MAP,
    "output_activation": forward.OUTPUT_ACTIVATION,
    "output_guard": guards.OUTPUT_GUARD,
    "loss_guard": guards.LOSS_GUARD,
    "output_error": loss.OUTPUT_ERROR,
    "loss_divisor": loss.LOSS_DIVISOR,
    "penalty_divisor": loss.PENALTY_DIVISOR,
    "row_limit": loss.ROW_LIMIT,
    "derivative": gradient.DERIVATIVE,
    "backward": gradient.BACKWARD,
    "bias_gradient": gradient.BIAS_GRADIENT,
    "batching": update.BATCHING,
    "clipping": update.CLIPPING,
    "nesterov_form": update.NESTEROV_FORM,
    "eps_placement": update.EPS_PLACEMENT,
    "bias_correction": update.BIAS_CORRECTION,
    "step_count": update.STEP_COUNT,
}
