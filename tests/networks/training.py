"""Files whose training is checked, alone and in pairs, with the findings to expect."""

from typing import NamedTuple

from networks.built import BINARY, CLASSES, DENSE, LINE, NORMED, in_keras, in_torch, usual_step


class Training(NamedTuple):
    """One file or two, and a pattern for each finding about their training."""

    files: tuple[str, ...]
    findings: tuple[str, ...]
    shape: tuple[int, ...]  # of one example, with any channels last
    same_network: bool
    is_quick: bool  # it is run by default


def alone(file, *findings, shape=(4,), quick=None):
    is_quick = not ("import keras" in file or "lightning" in file) if quick is None else quick
    return Training((file,), findings, shape, True, is_quick)


def pair(a, b, *findings, shape=(4,), same=True, quick=False):
    return Training((a, b), findings, shape, same, quick)


def in_lightning(optimizers, step="x, y = batch; loss = F.cross_entropy(self(x), y)", more=""):
    return f"""
import lightning
from torch.nn import *
from torch.nn import functional as F
from torch.optim import *

class Net(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = Sequential({CLASSES})

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch, batch_idx):
        {step}
        self.log("loss", loss)
        return {{"loss": loss}} if self.automatic_optimization else None

    def configure_optimizers(self):
        o = SGD(self.parameters(), 0.1)
        return {optimizers}

    {more}

build = Net
"""


def with_train_step(file, loss="self.compute_loss(x, y, self(x, training=True))"):
    return f"""{file.replace("keras.Sequential(", "Net(")}
import tensorflow as tf

class Net(keras.Sequential):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = {loss}
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {{"loss": loss}}
"""


def keras_classes(optimizer="SGD(0.1)", loss="CategoricalCrossentropy(True)", last="None"):
    return in_keras(f"Dense(5, 'relu'), Dense(3, {last})", optimizer, loss)


def torch_classes(optimizer="SGD(P, 0.1)", loss="CrossEntropyLoss()", last="", step=""):
    return in_torch(f"{CLASSES}, {last}", optimizer, loss, step)


COUNT = "n = optimizer.n = getattr(optimizer, 'n', 0) + 1"
ACCUMULATE = (
    f"{COUNT}; (loss_fn(module(x), y) / 8).backward()\n"
    "    if n % 8 == 0: optimizer.step(); optimizer.zero_grad()"
)
CLIP = "utils.clip_grad_norm_(module.parameters(), 2)"
PENALTY = "loss_fn(module(x), y) + 0.01 * sum((module[i].weight**2).sum() for i in (0, 2))"
PENALISED = "Dense(5, 'tanh', kernel_regularizer='l2'), Dense(1, kernel_regularizer='l2')"
GROUPS = "[{'params': (W := [*P])[::2], 'weight_decay': 0.02}, {'params': W[1::2]}]"
SCHEDULED = "CrossEntropyLoss(), lr_scheduler.%s"
WEIGHTS = "torch.tensor([1.0, 2, 5])"
WEIGHTED = "lambda y, z: categorical_crossentropy(y, z, True) * keras.ops.sum(y * [1.0, 2, 5], -1)"
STEP_DECAY = "schedules.ExponentialDecay(0.1, 5, 0.5, True)"
CLAMP = f"{usual_step()}; module[0].weight.data.clamp_(-0.3, 0.3)"
KERAS_CNN = in_keras(
    "Conv2D(4, 3), BatchNormalization(epsilon=1e-5), ReLU(), Conv2D(3, 1, activation='softmax')",
    "Adam(epsilon=1e-8)",
    "'sparse_categorical_crossentropy'",
).replace("(4,)", "(6, 6, 2)")
TORCH_CNN = "Conv2d(2, 4, 3), BatchNorm2d(4), ReLU(), Conv2d(4, 3, 1)"
KERAS_HEADS = """
import keras

def build():
    x = keras.Input((4,))
    a, b = keras.layers.Dense(3, "softmax")(x), keras.layers.Dense(1)(x)
    model = keras.Model(x, {"a": a, "b": b})
    losses = {"a": "sparse_categorical_crossentropy", "b": "mse"}
    model.compile(keras.optimizers.SGD(0.1), losses, {"a": 1.0, "b": 0.5})
    return model
"""
TORCH_HEADS = in_torch(
    "Linear(4, 3), Linear(4, 1)",
    loss="lambda z, y: functional.cross_entropy(z[0], y[0]) + 0.5 * MSELoss()(z[1], y[1])",
).replace("    P =", "    module.forward = lambda x: (module[0](x), module[1](x))\n    P =")

KEYED = TORCH_HEADS.replace("(module[0](x), module[1](x))", "dict(a=module[0](x), b=module[1](x))")
KEYED = KEYED.replace("z[0]", "z['a']").replace("z[1]", "z['b']")
KEYED_TARGETS = KEYED.replace("y[0]", "y['a']").replace("y[1]", "y['b']")
QUANTILE = "lambda {}: torch.maximum(0.8 * (y - z), 0.2 * (z - y)).mean()"
BELOW_ZERO = "Linear(4, 1), Function(lambda z: z - 9)"
WARM_UP = "[o], [lr_scheduler.LambdaLR(o, lambda i: min(1, i / 20))]"


def keras_tagger(mask_zero=False, options=""):
    """About half of the ids are 0."""
    ids = "Lambda(lambda x: keras.ops.cast(x > 0, 'int32'))"
    layers = f"{ids}, Embedding(2, 3, mask_zero={mask_zero})"
    return in_keras(layers, loss=f"SparseCategoricalCrossentropy(True, {options})")


def torch_tagger(options="", then=""):
    loss = f"lambda z, y: functional.cross_entropy(z.mT, y, {options}){then}"
    return in_torch("Function(lambda x: (x > 0).long()), Embedding(2, 3)", loss=loss)


TRAINING_ALONE = {
    "correct": alone(torch_classes("AdamW(P, amsgrad=True)")),
    "log_softmax": alone(torch_classes(loss="NLLLoss()", last="LogSoftmax(1)")),
    "softmax twice": alone(torch_classes(last="Softmax(1)"), "bug.*softmax is applied twice"),
    "sigmoid twice": alone(
        in_torch(f"{BINARY}, Sigmoid()", loss="BCEWithLogitsLoss()"),
        "bug.*sigmoid is applied twice",
    ),
    "no sigmoid": alone(in_torch(BINARY, loss="BCELoss()"), "bug.*takes logits for probabilities"),
    "no logarithm": alone(
        torch_classes(loss="NLLLoss()", last="Softmax(1)"), "bug.*for their logarithms"
    ),
    "broadcast": alone(
        in_torch(LINE, step=usual_step("loss_fn(module(x), y[:, 0])")), "bug.*broadcast"
    ),
    "flat targets": alone(in_torch(LINE, step=usual_step("loss_fn(module(x)[:, 0], y)"))),
    "indices for each token": alone(
        torch_classes(step=usual_step("loss_fn(module(x).flatten(0, 1), y.flatten())")),
        shape=(6, 4),
    ),
    "an output without a target": alone(
        torch_classes(
            step=usual_step("loss_fn(module(x)[0], y)"), last="Function(lambda z: (z, 9 + z))"
        )
    ),
    "two backward passes": alone(
        in_torch(LINE, step=f"{usual_step()}; {usual_step()}"), "not checked.*optimizer SGD"
    ),
    "Keras after training": alone(
        in_keras(DENSE, "SGD(0.1, 0.9)").replace(
            "    return model", "    model.fit(keras.ops.eye(4), keras.ops.ones(4)); return model"
        )
    ),
    "no zero_grad": alone(
        in_torch(LINE, "Adam(P)", step=usual_step(before="None")), "bug.*zero_grad"
    ),
    "no step": alone(
        in_torch(LINE, step="loss_fn(module(x), y).backward()"), "bug.*Nothing is ever"
    ),
    "no backward": alone(in_torch(LINE, step="optimizer.step()"), "bug.*Nothing is ever"),
    "cleared too soon": alone(
        in_torch(LINE, step=usual_step(between="optimizer.zero_grad()")), "bug.*Nothing is ever"
    ),
    "no train": alone(
        in_torch(NORMED, step=usual_step(before="module.eval().zero_grad()")),
        "bug.*left in evaluation mode",
    ),
    "negated loss": alone(in_torch(LINE, step=usual_step("-loss_fn(module(x), y)")), "bug.*sign"),
    "later ascent": alone(
        in_torch(LINE, step=f"{COUNT}; {usual_step('(-1) ** (n > 4) * loss_fn(module(x), y)')}"),
        "bug.*sign at step 5",
    ),
    "autograd.grad": alone(
        in_torch(
            LINE,
            step="P = [*module.parameters()]; G = torch.autograd.grad(loss_fn(module(x), y), P)\n"
            "    for p, g in zip(P, G): p.grad = g\n"
            "    optimizer.step()",
        )
    ),
    "maximize": alone(in_torch(LINE, "Adam(P, maximize=True)"), "bug.*wrong sign"),
    "state reset": alone(
        in_torch(
            LINE, "Adam(P)", step=f"{usual_step()}; {COUNT}; n % 5 or optimizer.state.clear()"
        ),
        "bug.*reset every 5 steps.*from step 6",
    ),
    "new optimizer at each step": alone(
        in_torch(LINE, step=f"optimizer = SGD(module.parameters(), 0.1, 0.9); {usual_step()}"),
        "bug.*reset at every step.*from step 2",
    ),
    "left out": alone(in_torch(LINE, "SGD(module[2].parameters(), 0.1)"), "bug at 0.*left out"),
    "cut off": alone(
        in_torch("Linear(4, 5), Function(torch.detach), Linear(5, 1)"), "bug at 0.*cut off"
    ),
    "frozen": alone(in_torch("Linear(4, 5).requires_grad_(False), Linear(5, 1)")),
    "class weights": alone(
        torch_classes(loss=f"CrossEntropyLoss({WEIGHTS})"), "convention.*sum of its rows' weights"
    ),
    "summed": alone(in_torch(LINE, loss="MSELoss(reduction='sum')"), "convention.*summed over the"),
    "accumulated": alone(torch_classes(step=ACCUMULATE), "convention.*accumulation over 8 steps"),
    "clipped and decayed": alone(
        in_torch(LINE, "SGD(P, 0.1, weight_decay=0.01)", step=usual_step(between=CLIP)),
        "convention.*clipped to a norm of 2",
    ),
    "one cycle": alone(
        torch_classes("(o := SGD(P, 0.1))", SCHEDULED % "OneCycleLR(o, 0.1, 30)"),
        "convention.*schedule, from step 2",
    ),
    "clamped": alone(in_torch(LINE, step=CLAMP), "bug at 0: None From step 1"),
    "gradient changed later": alone(
        in_torch(LINE, step=usual_step(between=f"{COUNT}; module[2].bias.grad += n > 6")),
        "bug at 2: None From step 7",
    ),
    "written update": alone(
        in_torch(
            LINE,
            step="module.zero_grad(); loss_fn(module(x), y).backward()\n"
            "    for p in module.parameters(): p.data -= 0.1 * p.grad",
        )
    ),
    "unknown optimizer": alone(in_torch(LINE, "RAdam(P)"), "not checked.*optimizer RAdam"),
    "NaN": alone(in_torch(LINE, loss="lambda z, y: (-z * z).sqrt().sum()"), "not checked.*NaN"),
    "logits": alone(
        in_keras(DENSE, loss="'binary_crossentropy'"), "bug.*takes logits for prob", quick=True
    ),
    "Keras undoes its softmax": alone(keras_classes(last="'softmax'")),
    "Keras' schedule": alone(
        in_keras(DENSE, "SGD(schedules.CosineDecay(0.1, 5), 0.9)"),
        "convention.*a schedule",
        "convention.*inside the velocity",
    ),
    "Keras' Adam in float64": alone(
        in_keras(DENSE.replace(")", ", dtype='float64')"), "Adam()"),
        "convention.*default of 1e-07",
        "convention.*before the bias",
    ),
    "Keras' RMSprop": alone(
        in_keras(DENSE, "RMSprop(0.002, 0.8, 0.5, 1e-6, True)"), "convention.*inside the root"
    ),
    "Keras' accumulation": alone(
        in_keras(DENSE, "SGD(0.1, gradient_accumulation_steps=4, clipnorm=1)"),
        "convention.*accumulation over 4",
    ),
    "Keras in evaluation mode": alone(
        with_train_step(in_keras(f"Dropout(0.5), {DENSE}"), "self.compute_loss(x, y, self(x))"),
        "bug.*Dropout is left in evaluation mode",
    ),
    "Keras cut off": alone(
        in_keras("Dense(5, name='low'), Lambda(keras.ops.stop_gradient), Dense(1)"),
        "bug at low.*cut off",
    ),
    "Lightning's softmax twice": alone(
        in_lightning("o").replace("self.net(x)", "self.net(x).softmax(1)"), "bug.*applied twice"
    ),
    "Lightning's warm-up by epoch": alone(in_lightning(WARM_UP), 'bug.*"interval": "step"'),
    "an error with keyed outputs": alone(
        KEYED_TARGETS.replace("0.5 *", "1 / 0 *"), "not checked.*ZeroDivisionError"
    ),
    "Lightning's own batches": alone(
        in_lightning("o", "loss = batch['image']"), "not checked.*raised TypeError|IndexError"
    ),
}

TRAINING_PAIRS = {
    # Equivalent ways to write the same training
    "sparse softmax": pair(
        keras_classes("SGD(0.1, 0.9, True)", "'sparse_categorical_crossentropy'", "'softmax'"),
        torch_classes("SGD(P, 0.1, 0.9, nesterov=True)"),
        quick=True,
    ),
    "log_softmax": pair(keras_classes(), torch_classes(loss="NLLLoss()", last="LogSoftmax(1)")),
    "sigmoid": pair(
        in_keras("Dense(5, 'relu'), Dense(1, 'sigmoid')", loss="'binary_crossentropy'"),
        in_torch(BINARY, loss="BCEWithLogitsLoss()"),
    ),
    "sum at a lower rate": pair(
        keras_classes(), torch_classes("SGD(P, 0.1 / 8)", "CrossEntropyLoss(reduction='sum')")
    ),
    "L2 as decay": pair(in_keras(PENALISED), in_torch(LINE, f"SGD({GROUPS}, 0.1)"), quick=True),
    "penalty and clipping": pair(
        in_keras(PENALISED, "SGD(0.1, global_clipnorm=2)"),
        in_torch(LINE, step=usual_step(PENALTY, between=CLIP)),
    ),
    "accumulation": pair(
        keras_classes("SGD(0.1, gradient_accumulation_steps=8)"), torch_classes(step=ACCUMULATE)
    ),
    "schedules": pair(
        keras_classes("SGD(schedules.CosineDecay(0.1, 200))"),
        torch_classes("(o := SGD(P, 0.1))", SCHEDULED % "CosineAnnealingLR(o, 200)"),
    ),
    "written RMSprop": pair(
        in_keras(DENSE, "RMSprop()"),
        in_torch(
            LINE,
            "RMSprop(P)",
            step="module.zero_grad(); loss_fn(module(x), y).backward()\n"
            "    for p in module.parameters():\n"
            "        p.v = 0.9 * getattr(p, 'v', 0) + 0.1 * p.grad**2\n"
            "        p.data -= 0.001 * p.grad / (p.v + 1e-7).sqrt()",
        ),
    ),
    "unknown loss and optimizer": pair(
        in_keras(
            "Dense(5), BatchNormalization(epsilon=1e-5), ReLU(), Dense(1)", "Adamax()", "'log_cosh'"
        ),
        in_torch(NORMED, "Adamax(P, 0.001, eps=1e-7)", "lambda z, y: (z - y).cosh().log().mean()"),
    ),
    "constraints": pair(
        in_keras("Dense(5, 'tanh', kernel_constraint=Clamp()), Dense(1)")
        + "class Clamp(keras.constraints.Constraint):\n"
        + "    def __call__(self, w): return keras.ops.clip(w, -0.3, 0.3)",
        in_torch(LINE, step=CLAMP),
    ),
    "train_step": pair(with_train_step(keras_classes()), torch_classes()),
    "two outputs": pair(KERAS_HEADS, TORCH_HEADS),
    "keyed outputs and targets": pair(KERAS_HEADS, KEYED_TARGETS, quick=True),
    "keyed outputs, and targets in order": pair(KERAS_HEADS, KEYED),
    "keyed targets in step()": pair(
        KERAS_HEADS, f"{KEYED_TARGETS}def step(module, optimizer, loss_fn, x, y): {usual_step()}"
    ),
    "an ignored class": pair(
        keras_tagger(options="ignore_class=2"), torch_tagger("ignore_index=2")
    ),
    "a mask as ignore_index": pair(keras_tagger(True), torch_tagger("ignore_index=0"), quick=True),
    "a mask as a label that is no class": pair(keras_tagger(True), torch_tagger("ignore_index=-1")),
    "a mask and an ignored class": pair(
        keras_tagger(True, "ignore_class=0"), torch_tagger("ignore_index=0")
    ),
    "a mask by hand": pair(keras_tagger(True), torch_tagger("reduction='none'", "[y != 0].mean()")),
    "indices that never repeat": pair(
        in_keras(
            "Lambda(lambda x: keras.ops.arange(8), (), dtype='int32'), Embedding(8, 2)",
            "Adadelta(1.0, 0.9, 1e-6)",
        ),
        in_torch("Function(lambda x: torch.arange(8)), Embedding(8, 2)", "Adadelta(P)"),
    ),
    "autoencoder": pair(
        in_keras("Dense(2), Dense(4)"),
        in_torch("Linear(4, 2), Linear(2, 4)", step=usual_step("loss_fn(module(x), x)")),
    ),
    "Lightning's schedule": pair(
        keras_classes(f"SGD({STEP_DECAY})"),
        in_lightning(
            "{'optimizer': o, 'lr_scheduler': "
            "{'scheduler': lr_scheduler.StepLR(o, 5, 0.5), 'interval': 'step'}}"
        ),
    ),
    "Lightning's hooks": pair(
        keras_classes("SGD(0.1, global_clipnorm=2)"),
        in_lightning(
            "[o], [lr_scheduler.StepLR(o, 1)]",
            "loss = F.cross_entropy(self.net(batch[0]), batch[1])",
            "def configure_gradient_clipping(self, o, **_): self.clip_gradients(o, 2)",
        ),
        same=False,
    ),
    "Lightning by hand": pair(
        keras_classes(),
        in_lightning(
            "o",
            "o = self.optimizers(); loss = F.cross_entropy(self(batch[0]), batch[1]); "
            "o.zero_grad(); self.manual_backward(loss); o.step()",
            "automatic_optimization = False",
        ),
    ),
    # The frameworks' own defaults and formulas
    "each pixel": pair(
        KERAS_CNN,
        in_torch(TORCH_CNN, "Adam(P)", "CrossEntropyLoss()"),
        "convention.*before the bias",
        shape=(6, 6, 2),
        quick=True,
    ),
    "SGD": pair(in_keras(DENSE, "SGD()"), in_torch(LINE, "SGD(P)"), "convention.*use lr=0.01"),
    "RMSprop": pair(
        in_keras(DENSE, "RMSprop()"),
        in_torch(LINE, "RMSprop(P)"),
        *[f"convention.*{each}" for each in ("lr=0.001", "alpha=0.9", "eps=1e-07", "inside the")],
        quick=True,
    ),
    "Adagrad": pair(
        in_keras(DENSE, "Adagrad(0.1)"),
        in_torch(LINE, "Adagrad(P, 0.1)"),
        "convention.*use initial_accumulator_value=0.1",
    ),
    "repeated indices": pair(
        in_keras(
            "Lambda(lambda x: keras.ops.cast(x > 0, 'int32')), Embedding(2, 2)",
            "Adadelta(1.0, 0.9, 1e-6)",
        ),
        in_torch("Function(lambda x: (x > 0).long()), Embedding(2, 2)", "Adadelta(P)"),
        "convention at 1.*each occurrence separately",
    ),
    "NAdam": pair(
        in_keras(DENSE, "Nadam(0.01, epsilon=1e-8)"),
        in_torch(LINE, "NAdam(P, 0.01)"),
        "convention.*use momentum_decay=1",
    ),
    "Adadelta": pair(
        in_keras(DENSE, "Adadelta()"),
        in_torch(LINE, "Adadelta(P)"),
        *[f"convention.*use {each}" for each in ("lr=0.001", "rho=0.95", "eps=1e-07")],
    ),
    "AdamW": pair(
        in_keras(DENSE, "AdamW(epsilon=1e-8)"),
        in_torch(LINE, "AdamW(P)"),
        "convention.*before the bias",
        "convention.*weight_decay=0.004",
    ),
    "coupled decay": pair(
        in_keras(DENSE, "AdamW(epsilon=1e-8)"),
        in_torch(LINE, "Adam(P, weight_decay=0.004)"),
        "convention.*before the bias",
        r"convention.*AdamW\(weight_decay=0.004",
    ),
    "momentum with a schedule": pair(
        keras_classes(f"SGD({STEP_DECAY}, 0.9)"),
        torch_classes("(o := SGD(P, 0.1, 0.9))", SCHEDULED % "StepLR(o, 5, 0.5)"),
        "convention.*inside the velocity",
    ),
    "class weights' divisor": pair(
        keras_classes(loss=WEIGHTED),
        torch_classes(loss=f"CrossEntropyLoss({WEIGHTS})"),
        "convention.*divide by the number of rows",
    ),
    "clipped probabilities": pair(
        in_keras("Dense(1), Lambda(lambda z: keras.ops.exp(-0.1 - 20 * z * z))", loss="'bce'"),
        in_torch("Linear(4, 1), Function(lambda z: (-0.1 - 20 * z * z).exp())", loss="BCELoss()"),
        "convention.*clips probabilities",
    ),
    # Bugs
    "rate": pair(keras_classes(), torch_classes("SGD(P, 10.0)"), "bug.*learning rate.*use lr=0.1"),
    "schedule on one side": pair(
        keras_classes(),
        torch_classes(
            step="optimizer.s = getattr(optimizer, 's', 0) or lr_scheduler.StepLR(optimizer, 5)\n"
            f"    {usual_step()}; optimizer.s.step()"
        ),
        "bug.*schedule on one side.*from step 6",
        quick=True,
    ),
    "rate of a group": pair(
        in_keras(DENSE),
        in_torch(LINE, "SGD([{'params': module[i].parameters(), 'lr': 0.1 + i} for i in (0, 2)])"),
        "bug at 2.*concerns 2.weight, 2.bias.*use lr=0.1 in the parameter group",
    ),
    "many, in another network": pair(
        keras_classes("SGD(0.1, 0.9, True, clipvalue=0.5)"),
        torch_classes(
            "SGD(P, 0.03, 0.8)", "CrossEntropyLoss(reduction='sum', label_smoothing=0.1)", "Tanh()"
        ),
        *[f"bug.*{each}" for each in ("lr=0.1", "momentum=0.9", "nesterov=True", "smoothing=0")],
        "bug.*default reduction",
        r"bug.*clip_grad_value_\(module.parameters\(\), 0.5\)",
        same=False,
        quick=True,
    ),
    "optimizer": pair(in_keras(DENSE), in_torch(LINE, "Adam(P, 0.1)"), "bug.*use SGD"),
    "beta": pair(
        in_torch(LINE, "Adam(P)"), in_torch(LINE, "Adam(P, betas=(0.9, 0.99))"), "bug.*beta2"
    ),
    "loss": pair(in_keras(DENSE, loss="'mae'"), in_torch(LINE), "bug.*use L1Loss"),
    "delta": pair(
        in_keras(DENSE, loss="Huber(0.3)"), in_torch(LINE, loss="HuberLoss()"), "bug.*delta=0.3"
    ),
    "class weights": pair(
        keras_classes(loss=WEIGHTED), torch_classes(), r"bug.*weight for \[1, 2, 5\]"
    ),
    "softmax twice": pair(
        keras_classes(), torch_classes(last="Softmax(1)"), "bug.*In b.py.*twice", quick=True
    ),
    "logits": pair(
        keras_classes(loss="'categorical_crossentropy'"), torch_classes(), "bug.*In a.py.*logits"
    ),
    "sigmoid on one side": pair(
        in_keras("Dense(5, 'tanh'), Dense(1, 'sigmoid')"), in_torch(LINE), "bug.*in sigmoid"
    ),
    "softmax over the tokens": pair(
        keras_classes().replace("(4,)", "(6, 4)"),
        torch_classes(step=usual_step()),
        "bug.*axis of the loss's softmax",
        shape=(6, 4),
    ),
    "unknown loss": pair(in_keras(DENSE, loss="'log_cosh'"), in_torch(LINE), "bug.*None.*differs"),
    "swapped arguments": pair(
        in_torch(BELOW_ZERO, loss=QUANTILE.format("z, y")),
        in_torch(BELOW_ZERO, loss=QUANTILE.format("y, z")),
        "bug at None: None.*Neither is a known loss",
        quick=True,
    ),
    "ignore_index on one side": pair(
        keras_tagger(), torch_tagger("ignore_index=0"), "bug.*remove ignore_index=0", quick=True
    ),
    "ignore_class on one side": pair(
        torch_tagger(), keras_tagger(options="ignore_class=1"), "bug.*remove ignore_class=1"
    ),
    "a mask on one side": pair(
        keras_tagger(True), torch_tagger(), "bug.*mask_zero.*ignore_index", quick=True
    ),
    "a mask, and other smoothing": pair(
        keras_tagger(True),
        torch_tagger("ignore_index=0, label_smoothing=0.1"),
        "bug.*label_smoothing=0",
    ),
    "padding counted in the mean": pair(
        keras_tagger(True),
        torch_tagger("ignore_index=0, reduction='none'", ".mean()"),
        "bug.*divide it by the number of the labels that are not ignored",
    ),
    "a group without decay": pair(
        in_torch(LINE, "AdamW(P, weight_decay=0.02)"),
        in_torch(LINE, f"AdamW({GROUPS}, weight_decay=0)"),
        "bug.*every 1-D parameter.*weight_decay=0.02 in the parameter group that holds them",
        quick=True,
    ),
    "a schedule by epoch": pair(
        keras_classes("SGD(schedules.ExponentialDecay(0.1, 1, 0.9))"),
        in_lightning("[o], [lr_scheduler.ExponentialLR(o, 0.9)]"),
        'bug.*once an epoch in b.py.*"interval": "step"',
    ),
    "outputs' weights": pair(KERAS_HEADS, TORCH_HEADS.replace("0.5 *", ""), "bug.*1, 2 times"),
    "L2 not doubled": pair(
        in_keras(PENALISED),
        in_torch(LINE, "SGD(P, 0.1, weight_decay=0.01)"),
        "bug.*weight_decay=0.02",
        r"bug.*every 1-D parameter \(0.bias, 2.bias\).*=0 in a separate parameter group",
    ),
    "L1": pair(
        in_keras("Dense(5, 'tanh'), Dense(1, kernel_regularizer='l1')"),
        in_torch(LINE),
        "bug at 2.*L1 penalty is 0.01",
    ),
    "penalty on activations": pair(
        in_keras("Dense(5, 'tanh', activity_regularizer='l2'), Dense(1)"),
        in_torch(LINE),
        "bug.*penalty on its activations",
    ),
    "clipping": pair(
        in_keras(DENSE, "SGD(0.1, clipnorm=50)"),
        in_torch(LINE, step=usual_step(between=CLIP)),
        r"bug.*clip_grad_norm_\(p, 50\)",
    ),
    "accumulation on one side": pair(
        keras_classes(), torch_classes(step=ACCUMULATE), "bug.*accumulation"
    ),
    "no zero_grad": pair(
        keras_classes(), torch_classes(step=usual_step(before="None")), "bug.*zero_grad"
    ),
    "ascent": pair(
        keras_classes(), torch_classes(step=usual_step("-loss_fn(module(x), y)")), "bug.*sign"
    ),
    "left out": pair(
        keras_classes(), torch_classes("SGD(module[2].parameters(), 0.1)"), "bug at 0.*left out"
    ),
    "clamped": pair(in_keras(DENSE), in_torch(LINE, step=CLAMP), "bug at 0: None From step 1"),
    "rate of an unknown optimizer": pair(
        in_keras(DENSE, "Adamax()"), in_torch(LINE, "Adamax(P, 0.01)"), "bug.*use lr=0.001"
    ),
}
