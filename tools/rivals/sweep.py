"""A sweep without Lockstep: Hydra runs the jobs, scikit-learn trains, and MLflow records.

It trains the default network on Titanic, or with `churn=FILE` the churn job, with Lockstep's
layers, number of training rows, batch size and epochs. It compares nothing and draws no figure.
"""

import os
import pickle
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # MLflow reads this on import

import hydra
import mlflow
import pandas as pd
from hydra.core.config_store import ConfigStore
from mlflow.entities import Metric
from omegaconf import DictConfig
from sklearn import metrics
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TITANIC = Path(__file__).parents[2] / "lockstep/data/titanic/train.csv"
EPOCHS = 50


@hydra.main(config_name="sweep", version_base=None)
def train(config: DictConfig) -> None:
    if config.churn:
        inputs = pd.read_csv(config.churn).drop(columns=["RowNumber", "CustomerId", "Surname"])
        target, hidden = inputs.pop("Exited"), [6, 6]
    else:
        inputs = pd.read_csv(TITANIC).drop(columns=["PassengerId", "Name", "Ticket", "Cabin"])
        target, hidden = inputs.pop("Survived"), [64]
    inputs = pd.get_dummies(inputs)
    split = train_test_split(inputs.fillna(inputs.median()), target, test_size=0.3, random_state=0)
    x_train, x_test, y_train, y_test = split
    network = MLPClassifier(
        hidden_layer_sizes=hidden,
        batch_size=32,
        learning_rate_init=config.lr,
        alpha=config.l2,
        max_iter=EPOCHS,
        n_iter_no_change=EPOCHS,
        random_state=config.seed,
    )
    with mlflow.start_run() as run, TemporaryDirectory() as folder:
        pipeline = make_pipeline(StandardScaler(), network).fit(x_train, y_train)
        probabilities = pipeline.predict_proba(x_test)[:, 1]
        accuracy = metrics.accuracy_score(y_test, probabilities > 0.5)
        mlflow.log_params(network.get_params())
        mlflow.log_metrics(
            {"accuracy": accuracy, "auc": metrics.roc_auc_score(y_test, probabilities)}
        )
        losses = [Metric("loss", loss, 0, epoch) for epoch, loss in enumerate(network.loss_curve_)]
        mlflow.MlflowClient().log_batch(run.info.run_id, losses)
        Path(folder, "pipeline.pkl").write_bytes(pickle.dumps(pipeline))
        mlflow.log_artifacts(folder)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the networks don't converge within 50 epochs
    ConfigStore.instance().store("sweep", {"lr": 0.001, "l2": 0.0, "seed": 0, "churn": ""})
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    train()
