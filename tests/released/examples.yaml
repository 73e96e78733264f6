# Written by extract.py from the README, the docs and examples/ of commit 8da1974.
commands:
- make run
- make test
- make run ARGS="experiment=wrong_gradient"
- python run.py check examples/buggy.py
- python run.py dataset=file dataset.path=customers.xlsx dataset.target=Churn experiment=strong
- python run.py predict latest new.csv --out predictions.csv
- python run.py impl=scratch dataset=titanic
- python run.py dataset=churn model=churn
- python run.py experiment=ads_neuron
- python run.py model.norm=batch optimizer=adamw
- python run.py mode=native
- python run.py split.kind=cv seeds=3 baselines=true
- python run.py -m optimizer=sgd,adam split.kind=cv
- python run.py bench dataset=digits
- python run.py report
- python run.py ui
- python run.py --help
- python -m venv .venv
- source .venv/bin/activate
- pip install -e ".[dev]"
- python run.py
- python -m pytest
- python run.py bench
- pip install .
- python run.py --config-dir my_conf "impl=[all,mine]"
- make lint
- make check
- make test-long
- make test-random
- make test-sweeps
- make test-slurm
- make test-check
- make reference
- make docs
- make bench
- make tables TABLES=FOLDER
- python run.py check --template numpy > mine.py
- python run.py check mine.py
- python run.py check model.py port.py
- python run.py -m impl=scratch dataset=churn model=mlp,churn,neuron split.kind=cv baselines=true
- python run.py "model.hidden=[64,32]" optimizer=sgd optimizer.lr=0.05
- python run.py model.activation=gelu model.norm=layer model.dropout=0.1 optimizer=adamw
- python run.py experiment=ads_neuron train.epochs=10
- python run.py -m impl=scratch,keras,torch seed=0,1
- python run.py -m impl=scratch split.seed=0,1,2,3,4
- python run.py -m impl=scratch dataset=churn model=churn seed=0,1,2,3,4
- python run.py experiment=titanic_two_layer model.activation=tanh "model.hidden=[8]" optimizer.lr=0.1
- python -m pytest tests/test_frameworks.py
- python run.py export latest --out net.keras --inputs new.csv
- python run.py export latest --out net.pt --inputs new.csv
- python run.py export latest --out FOLDER
- python run.py report --csv
- python run.py bench dataset=digits model.hidden=[64,32]
- python run.py bench seeds=8 --repeats 5 --json
- python -c "import mlflow, sklearn, pandas, hydra"
- python run.py impl=scratch
- python run.py impl=scratch figures=false
- python run.py optimizer.lr=-1
- python run.py optimizer.rate=1
- python run.py experiment=strong dataset=file dataset.path=auto_mpg.csv dataset.target=mpg
- python run.py -m optimizer=sgd,adam model.dropout=0,0.2 split.kind=cv
- python run.py -m seed=0,1,2,3 hydra/launcher=joblib hydra.launcher.n_jobs=4
- python run.py -m seed=0,1,2,3 hydra/launcher=submitit_slurm hydra.launcher.mem_gb=4
- python run.py -m hydra/sweeper=optuna hydra.sweeper.n_trials=30 impl=scratch split.kind=cv "optimizer.lr=tag(log,interval(0.0001,0.1))" "model.hidden=[32],[64,64]"
- export MLFLOW_DISABLE_TELEMETRY=true
- mlflow server --backend-store-uri sqlite:///mlflow.db --artifacts-destination artifacts --host 127.0.0.1 --port 5000
- ssh -fN -L 5000:127.0.0.1:5000 THAT_MACHINE
- export MLFLOW_TRACKING_URI=http://127.0.0.1:5000
- python run.py -m seed=0,1
- pip install ".[joblib]"
- scancel --name lockstep
- python run.py dataset=file dataset.path=telco_churn.csv dataset.target=Churn
keys:
- impl
- experiment
- mode
- seed
- seeds
- ensemble
- importance
- baselines
- compare.metric
- compare.margin
- rerun
- precision
- threads
- figures
- results
- model
- model.hidden
- model.activation
- model.norm
- model.dropout
- model.init
- model.bias_init
- model.loss
- optimizer
- optimizer.lr
- optimizer.momentum
- optimizer.beta1
- optimizer.beta2
- optimizer.rho
- optimizer.eps
- optimizer.weight_decay
- train.epochs
- train.batch_size
- train.shuffle
- train.patience
- train.keep
- train.monitor
- train.checkpoints
- train.target_loss
- train.l1
- train.l2
- train.clip_norm
- train.class_weight
- train.schedule
- train.step_epochs
- train.step_factor
- train.warmup_epochs
- dataset
- dataset.drop
- split.skip
- split.undersample
- split.kind
- split.folds
- split.repeats
- split.group
- split.test
- split.validation
- split.stratify
- split.seed
- preprocess.categories
- preprocess.scale
- preprocess.mark_missing
- preprocess.pieces
- preprocess.clip
- dataset.path
- dataset.target
- dataset.task
- dataset.positive
- dataset.keep
- dataset.categorical
- dataset.numeric
- dataset.missing
- dataset.sheet
- dataset.encoding
- dataset.separator
- dataset.skip
- dataset.header
- dataset.decimal
- dataset.dates
- dataset.name
activations:
  scratch_impl: '"softsign": (lambda z: z / (1 + abs(z)), lambda z, a: 1 / (1 + abs(z)) ** 2)'
  keras_impl: '"softsign": keras.activations.softsign'
  torch_impl: '"softsign": nn.Softsign'
blocks:
  architecture-1: |
    # mine.py
    from scratch_impl.trainer import ScratchTrainer


    class Mine(ScratchTrainer):
        def gradients(self, x, y):
            loss, gradients = super().gradients(x, y)
            gradients["dense0.bias"] *= len(x)  # a sum where the mean belongs
            return loss, gradients
  architecture-2: |
    # my_conf/impl/mine.yaml
    mine:
      _target_: mine.Mine
  backpropagation-1: |
    import numpy as np
    from scratch_impl import Model

    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    y = np.array([0, 1, 1, 0])  # exclusive or

    model = Model([2, 8, 1], activation="tanh", loss="binary_crossentropy")
    losses = model.fit(x, y, epochs=500, rate=0.05)
    print(losses[0], losses[-1])
    print(model.predict(x).round(2))
  check-1: |
    NETWORK = {
        "sizes": [6, 4, 1],
        "activation": "sigmoid",
        "loss": "binary_crossentropy",
        "optimizer": {"name": "sgd", "lr": 0.01},
    }


    def train(
        weights, batches
    ): ...  # a fresh optimizer, one update for each (x, y); returns the weights
    def predict(weights, x): ...  # optional: probabilities, or values
    def gradients(weights, x, y): ...  # optional: of the mean loss, shaped like weights
  check-2: |
    from lockstep.testing import assert_matches


    def test_the_homework():
        assert_matches("examples/correct.py")
  models-1: |
    import lockstep
    from sklearn.datasets import load_wine

    frame = load_wine(as_frame=True).frame
    found = lockstep.run("train.epochs=20", data=frame, target="target", impl="scratch")
    print(found.verdict, found.scores.test_accuracy, found.curves.loc["scratch"].val_loss)
    print(found.predict(frame.head()))
  models-2: |
    import mlflow

    mlflow.set_tracking_uri("sqlite:///results/mlflow.db")
    mlflow.pyfunc.load_model(f"runs:/{run_id}/model").predict(frame)
  models-3: |
    model = keras.saving.load_model("net.keras")
    model(numpy.load("net.keras.npy"))

    # The layers are listed in net.pt.json.
    model = nn.Sequential(nn.Linear(40, 64), nn.ReLU(), nn.Linear(64, 1), nn.Sigmoid()).double()
    model.load_state_dict(torch.load("net.pt"))
    model.eval()(torch.tensor(numpy.load("net.pt.npy")))
files:
  examples/buggy.py: |
    """The mistake of a well-known Titanic tutorial. It still trains, and scores well."""

    import numpy as np

    NETWORK = {
        "sizes": [6, 4, 1],
        "activation": "sigmoid",
        "loss": "binary_crossentropy",
        "optimizer": {"name": "sgd", "lr": 0.01},
    }


    def sigmoid(z):
        return 1 / (1 + np.exp(-z))


    def train(weights, batches):
        w0, b0, w1, b1 = weights
        for x, y in batches:
            hidden = sigmoid(x @ w0 + b0)
            d_output = (sigmoid(hidden @ w1 + b1) - y) / len(x)
            d_hidden = d_output @ w1.T * (1 - hidden**2)
            w0, b0 = w0 - 0.01 * x.T @ d_hidden, b0 - 0.01 * d_hidden.sum(axis=0)
            w1, b1 = w1 - 0.01 * hidden.T @ d_output, b1 - 0.01 * d_output.sum(axis=0)
        return [w0, b0, w1, b1]
  examples/correct.py: |
    """A two-layer network with Adam, by hand. `check` finds nothing."""

    import numpy as np

    NETWORK = {
        "sizes": [6, 4, 1],
        "activation": "relu",
        "loss": "binary_crossentropy",
        "optimizer": {"name": "adam", "lr": 0.01},
    }


    def gradients(weights, x, y):
        w0, b0, w1, b1 = weights
        hidden = np.maximum(x @ w0 + b0, 0)
        p = 1 / (1 + np.exp(-(hidden @ w1 + b1)))
        d_output = (p - y) / len(x)
        d_hidden = d_output @ w1.T * (hidden > 0)
        return [x.T @ d_hidden, d_hidden.sum(axis=0), hidden.T @ d_output, d_output.sum(axis=0)]


    def train(weights, batches):
        weights, m, v = list(weights), [0] * 4, [0] * 4
        for t, (x, y) in enumerate(batches, 1):
            for i, g in enumerate(gradients(weights, x, y)):
                m[i] = 0.9 * m[i] + 0.1 * g
                v[i] = 0.999 * v[i] + 0.001 * g**2
                step = m[i] / (1 - 0.9**t) / (np.sqrt(v[i] / (1 - 0.999**t)) + 1e-8)
                weights[i] = weights[i] - 0.01 * step
        return weights
  examples/keras_model.py: |
    """A model with Keras' default Adam and BatchNorm."""

    import keras
    from keras import layers


    def build():
        model = keras.Sequential(
            [
                keras.Input((6,)),
                layers.Dense(8),
                layers.BatchNormalization(),
                layers.ReLU(),
                layers.Dropout(0.2),
                layers.Dense(1, activation="sigmoid"),
            ]
        )
        model.compile("adam", "binary_crossentropy")
        return model
  examples/torch_port.py: |
    """keras_model.py, line by line. `check` finds five differences."""

    import torch
    from torch import nn


    def build():
        module = nn.Sequential(
            nn.Linear(6, 8),
            nn.BatchNorm1d(8),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(8, 1),
            nn.Sigmoid(),
        )
        return module, torch.optim.Adam(module.parameters()), nn.BCELoss()
  examples/torch_port_aligned.py: |
    """torch_port.py, with the five changes that `check` suggests."""

    import torch
    from torch import nn


    class BiasedBatchNorm(nn.BatchNorm1d):
        def forward(self, z):
            output = super().forward(z)
            if self.training:
                self.running_var.data -= self.momentum * z.detach().var(dim=0) / len(z)
            return output


    def build():
        module = nn.Sequential(
            nn.Linear(6, 8),
            BiasedBatchNorm(8, eps=0.001, momentum=0.01),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(8, 1),
            nn.Sigmoid(),
        )
        return module, torch.optim.Adam(module.parameters(), eps=1e-7), nn.BCELoss()


    def step(module, optimizer, loss_fn, x, y):
        optimizer.zero_grad()
        loss_fn(module(x), y).backward()
        for group in optimizer.param_groups:
            group["t"] = group.get("t", 0) + 1
            group["eps"] = 1e-7 / (1 - 0.999 ** group["t"]) ** 0.5
        optimizer.step()
