"""Subclasses of `ScratchTrainer` with injected faults, which the verdict should find."""

import os
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from faults import BATCH_SIZE, LATE_STEP, SLIGHTLY
from lockstep_spec import Schedule, State
from lockstep_spec.initial import initial_state
from scratch_impl.activations import ACTIVATIONS, Activation, sigmoid
from scratch_impl.optimizers import clip_by_norm
from scratch_impl.trainer import ScratchTrainer


class WrongDerivative(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        self.network.layers["activation0"].slope = lambda z, a: 1 - a**2


class SummedBias(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        return loss, {n: g * len(x) if "bias" in n else g for n, g in gradients.items()}


class StockAdam(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        self.optimizer.step = self.keras_step

    def keras_step(self, gradient, rate, t):
        mean, square = self.optimizer.mean.average, self.optimizer.square.average
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient**2 - square)
        return rate * (np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * mean / (np.sqrt(square) + 1e-7))


class ShortBatch(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        mean = self.loss
        self.loss = lambda z, y: tuple(part * len(z) / BATCH_SIZE for part in mean(z, y))


class Late(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        if self.step_count + 1 >= LATE_STEP:
            gradients["dense2.bias"] *= SLIGHTLY
        return loss, gradients


class WrongActivation(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        self.network.layers["activation1"] = Activation(*ACTIVATIONS["sigmoid"])


class SlopeAtZero(ScratchTrainer):
    """Gives ReLU a slope of 1 at 0, which shows after a dead layer while the biases are still 0."""

    def __init__(self, spec):
        super().__init__(spec)
        self.network.layers["activation1"].slope = lambda z, a: z >= 0


class FastLoopOnly(ScratchTrainer):
    """Takes one slightly longer step in `train`, but not in `trace`."""

    def train(self, steps):
        losses = []
        for batch in steps:
            loss, gradients = self.batch_gradients(batch)
            factor = SLIGHTLY if self.step_count + 1 == LATE_STEP + 5 else 1
            self.update(gradients, batch.rate * factor)
            losses.append(loss)
        return np.array(losses)


class RateInFloat32(ScratchTrainer):
    """Rounds the learning rate, an error below 1e-9 between any two checkpoints."""

    def update(self, gradients, rate):
        super().update(gradients, float(np.float32(rate)))


class ForgetsVelocity(ScratchTrainer):
    """Resets a velocity just before a checkpoint, so that no weight shows it yet."""

    def update(self, gradients, rate):
        super().update(gradients, rate)
        if self.step_count == 40:
            self.moments["velocity"]["dense0.bias"][...] = 0


class PredictsProbabilities(ScratchTrainer):
    def outputs(self, x):
        return sigmoid(super().outputs(x))


class BiasedRunningVariance(ScratchTrainer):
    """Averages the biased variance, which affects no loss, gradient or weight."""

    def gradients(self, x, y):
        result, norm = super().gradients(x, y), self.network.layers["norm0"]
        norm.running_var -= norm.momentum * norm.variance / (len(x) - 1)
        return result


class NormalisesPredictionsTogether(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        norm = self.network.layers["norm0"]
        norm.predict = lambda z: norm.normalise(z, z.mean(axis=0), z.var(axis=0))


class LearnsWhilePredicting(ScratchTrainer):
    def outputs(self, x):
        return self.network.forward(x)


class NoMaskGoingBack(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(spec)
        self.network.layers["dropout0"].backward = lambda d_output: d_output


class ClipsEachTensor(ScratchTrainer):
    def __init__(self, spec):
        super().__init__(replace(spec, optimizer=replace(spec.optimizer, clip_norm=None)))
        self.limit = spec.optimizer.clip_norm

    def update(self, gradients, rate):
        clipped = {
            name: clip_by_norm(gradient.ravel(), self.limit).reshape(gradient.shape)
            for name, gradient in gradients.items()
        }
        super().update(clipped, rate)


class WrongNormGradient(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        gradients["norm0.weight"] *= SLIGHTLY
        return loss, gradients


class NotANumber(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        if self.step_count + 1 == 30:
            gradients["dense1.weight"][0] = np.nan
        return loss, gradients


class WrongOnlyOnce(ScratchTrainer):
    """Takes one wrong step during the run, and never repeats it in a replay."""

    done, factor = False, 2

    def update(self, gradients, rate):
        if self.step_count == 10 and not self.done:
            self.done, rate = True, self.factor * rate
        super().update(gradients, rate)


class BlowsUpOnlyOnce(WrongOnlyOnce):
    factor = np.inf


class SlightlyOffOnlyOnce(WrongOnlyOnce):
    factor = 1 + 1e-10


class GradientThatAdamDividesOut(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        gradients["dense1.weight"] *= 4
        return loss, gradients


class AscendsInFloat32(ScratchTrainer):
    def update(self, gradients, rate):
        super().update(gradients, -rate if self.spec.precision == "float32" else rate)


class SkipsAStepInFloat32(ScratchTrainer):
    def update(self, gradients, rate):
        skip = self.spec.precision == "float32" and self.step_count == 13
        super().update(gradients, 0 if skip else rate)


class HalfPrecisionGradients(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        if x.dtype == np.float32:
            gradients = {n: g.astype(np.float16).astype(np.float32) for n, g in gradients.items()}
        return loss, gradients


class FlushesSmallGradients(ScratchTrainer):
    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        smallest = 6e-6 if x.dtype == np.float32 else 0
        return loss, {name: g * (np.abs(g) >= smallest) for name, g in gradients.items()}


class NoDecayInFloat32(ScratchTrainer):
    def __init__(self, spec):
        if spec.precision == "float32":
            spec = replace(spec, optimizer=replace(spec.optimizer, weight_decay=0))
        super().__init__(spec)


class NoisyGradients(ScratchTrainer):
    """Adds noise that depends on the weights' last bits, so that it looks like a kink."""

    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        random = np.random.default_rng(zlib.crc32(self.weight_vector.flat))
        return loss, {n: g + random.normal(0, 1e-3, g.shape) for n, g in gradients.items()}


class PredictsWithStaleWeights(ScratchTrainer):
    """Predicts with the weights that it last loaded, which is correct only just after a load."""

    def load(self, state):
        super().load(state)
        self.loaded = ScratchTrainer(self.spec)
        self.loaded.load(state)

    def outputs(self, x):
        return self.loaded.outputs(x)


class WrongOnLateRows(ScratchTrainer):
    """Negates predictions after row 500. Of Titanic's splits, only the training set is so long."""

    def outputs(self, x):
        outputs = super().outputs(x)
        outputs[500:] *= -1
        return outputs


class StopsDroppingOnceItHasPredicted(ScratchTrainer):
    """Skips dropout after predicting, like a model left in evaluation mode, until the next load."""

    def load(self, state):
        super().load(state)
        self.start, self.evaluating = state.step, False

    def outputs(self, x):
        self.evaluating = self.step_count > self.start
        return super().outputs(x)

    def batch_gradients(self, batch):
        ones = {name: np.ones_like(mask) for name, mask in batch.masks.items()}
        return super().batch_gradients(batch._replace(masks=ones) if self.evaluating else batch)


class StopsCountingAtOne(ScratchTrainer):
    def state(self):
        return replace(super().state(), step=min(1, self.step_count))


class FlatOutputs(ScratchTrainer):
    def outputs(self, x):
        return super().outputs(x).ravel()


class NoTrace(ScratchTrainer):
    def trace(self, steps):
        pass


class UncopiedState(ScratchTrainer):
    def state(self):
        return State(self.step_count, self.weights, self.moments, self.statistics)


class Raises(ScratchTrainer):
    def train(self, steps):
        raise RuntimeError("the cat sat on the keyboard")


class Dies(ScratchTrainer):
    def train(self, steps):
        os._exit(9)


class Hangs(ScratchTrainer):
    def train(self, steps):
        Path("training").touch()
        time.sleep(120)


class Slow(ScratchTrainer):
    """Takes a twentieth of a second for each call, and so for each epoch and checkpoint."""

    def train(self, steps):
        time.sleep(0.05)
        return super().train(steps)


class BlowsUpWithSeed1(ScratchTrainer):
    """Returns a NaN loss for seed 1, which it recognises by the initial weights."""

    def __init__(self, spec):
        super().__init__(spec)
        self.seed_1_weight = initial_state(spec, Schedule(1, 1, 1, seed=1)).weights["dense0.weight"]

    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        is_seed_1 = np.array_equal(self.state().weights["dense0.weight"], self.seed_1_weight)
        return (np.nan if is_seed_1 else loss), gradients


class RaisesAtARateOf1(ScratchTrainer):
    def update(self, gradients, rate):
        if rate == 1:
            raise RuntimeError("the cat sat on the keyboard")
        super().update(gradients, rate)


class WaitsForLeave(ScratchTrainer):
    """Creates the file that GATE names, and pauses until it has been deleted."""

    waited = False

    def outputs(self, x):
        if not self.waited and len(x) > 2:  # after the warm-up
            self.waited, gate = True, Path(os.environ["GATE"])
            gate.touch()
            while gate.exists():
                time.sleep(0.02)
        return super().outputs(x)


class WrongOnlyInAStack(ScratchTrainer):
    stacks = True

    def gradients(self, x, y):
        loss, gradients = super().gradients(x, y)
        gradients["dense0.bias"] *= SLIGHTLY if x.ndim == 3 else 1
        return loss, gradients


class ClipsTheWholeStack(ScratchTrainer):
    stacks = True

    def __init__(self, spec, stack=()):
        super().__init__(replace(spec, optimizer=replace(spec.optimizer, clip_norm=None)), stack)
        self.limit = spec.optimizer.clip_norm

    def update(self, gradients, rate):
        flat = self.gradient_vector.fill(gradients)
        flat[...] = clip_by_norm(flat.ravel(), self.limit).reshape(flat.shape)
        super().update(self.gradient_vector.views, rate)


class InTwoHalves(ScratchTrainer):
    """Averages the gradients of two half batches, which is correct for batches of even size."""

    def gradients(self, x, y):
        (a, first), (b, second) = map(super().gradients, np.split(x, 2), np.split(y, 2))
        return (a + b) / 2, {name: (first[name] + second[name]) / 2 for name in first}
