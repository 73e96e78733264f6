"""The usual way to train a network in NumPy: scikit-learn's MLP, set to take the same steps."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from lockstep.core.arrays import PreparedData
from lockstep.core.evaluation import class_indices
from lockstep.training.history import History
from lockstep.training.stopwatch import Stopwatch
from lockstep_spec import Schedule, Spec

ACTIVATIONS = {"linear": "identity", "sigmoid": "logistic", "tanh": "tanh", "relu": "relu"}


def lacking(spec: Spec, schedule: Schedule) -> list[str]:
    """What this job does at each step that the MLP can't."""
    network, optimizer = spec.network, spec.optimizer
    needs = {
        "mixed activations": len(set(network.activations)) > 1,
        **{name: name not in ACTIVATIONS for name in network.activations},
        "normalisation": any(layer.norm != "none" for layer in network.layers),
        "dropout": any(layer.dropout for layer in network.layers),
        network.loss: network.loss in ("mae", "huber"),
        optimizer.name: optimizer.name in ("adamw", "rmsprop"),
        "clipping": optimizer.clip_norm,
        "L1": spec.l1,
        "class weights": spec.class_weights,
        "a schedule for the rate": schedule.rate_varies,
    }
    return [name for name, needed in needs.items() if needed]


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
    """Only its time is of interest."""
    x, y = data.train.x.astype(spec.precision), data.train.y.astype(spec.precision)
    answers = class_indices(y) if data.target.classes else y[:, 0]
    with stopwatch("train"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        build(spec, schedule, len(x)).fit(x, answers)
    return History(y[:0], y[:0])
