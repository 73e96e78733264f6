"""The baseline for `scratch`: scikit-learn's MLP, configured to take the same steps."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.training.history import History
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Schedule, Spec

ACTIVATIONS = {"linear": "identity", "sigmoid": "logistic", "tanh": "tanh", "relu": "relu"}


def unsupported(spec: Spec, schedule: Schedule) -> list[str]:
    """Return the features that the job uses and scikit-learn's MLP doesn't have."""
    network, optimizer = spec.network, spec.optimizer
    features = {
        "mixed activations": len(set(network.activations)) > 1,
        **{name: name not in ACTIVATIONS for name in network.activations},
        "normalisation": network.norm != "none",
        "dropout": network.dropout,
        network.loss: network.loss in ("mae", "huber"),
        optimizer.name: optimizer.name in ("adamw", "rmsprop"),
        "gradient clipping": optimizer.clip_norm,
        "L1": spec.l1,
        "class weights": spec.class_weights,
        "a learning rate schedule": schedule.rate_varies,
    }
    return [name for name, is_used in features.items() if is_used]


def build(spec: Spec, schedule: Schedule, rows: int) -> MLPClassifier | MLPRegressor:
    network, optimizer, batch_size = spec.network, spec.optimizer, schedule.batch_rows(rows)
    return (MLPRegressor if network.loss == "mse" else MLPClassifier)(
        hidden_layer_sizes=network.sizes[1:-1],
        activation=ACTIVATIONS[network.activations[0] if network.activations else "linear"],
        solver="adam" if optimizer.name == "adam" else "sgd",
        momentum=optimizer.momentum if optimizer.name != "sgd" else 0,
        nesterovs_momentum=optimizer.name == "nesterov",
        beta_1=optimizer.beta1,
        beta_2=optimizer.beta2,
        epsilon=optimizer.eps,
        alpha=2 * spec.l2 * batch_size,
        learning_rate_init=schedule.rate,
        batch_size=batch_size,
        shuffle=schedule.shuffle,
        max_iter=schedule.epochs,
        n_iter_no_change=schedule.epochs,  # so that it never stops early
        random_state=schedule.seed,
    )


def fit(spec: Spec, schedule: Schedule, data: PreparedData, stopwatch: Stopwatch) -> History:
    """Fit the MLP under the stopwatch. Only the time is used, so the history is empty."""
    x, y = data.train.x.astype(spec.precision), data.train.y.astype(spec.precision)
    targets = class_indices(y) if data.target.classes else y[:, 0]
    with stopwatch("train"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        build(spec, schedule, len(x)).fit(x, targets)
    return History(y[:0], y[:0])
