"""Run a mutant as a plug-in, and measure independently of the verdict what it changed."""

import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from support import TARGETS, job_for
from tiny_data import colour_images, short_texts

from lockstep.errors import LockstepError, WorkerFailed
from lockstep.results.storage.histories import save_history
from lockstep.training.workers.service import WorkerService
from lockstep.verdict.trial import compare_trial
from mutants.mutations import PACKAGE

SHORT = "impl=scratch train.epochs=3 train.batch_size=64"
DEEP = "model.hidden=[6,5] model.bias_init=normal"
DENSE_CONFIGS = [
    f"{DEEP} model.activation=[relu,sigmoid] train.class_weight=[1,3] train.clip_norm=5",
    f"{DEEP} model.activation=[tanh,leaky_relu] model.norm=batch optimizer=momentum",
    f"{DEEP} model.activation=[elu,silu] dataset=wine model.norm=layer optimizer=adamw"
    " train.class_weight=balanced train.clip_norm=0.5",
    f"{DEEP} model.activation=[gelu,softplus] dataset=diabetes model.dropout=0.2 optimizer=rmsprop"
    " train.l1=0.001 train.l2=0.01",
    f"{DEEP} model.activation=[linear,relu] dataset=diabetes model.loss=huber optimizer=nesterov",
    "dataset=diabetes model.loss=mae optimizer=sgd train.l2=0.01 model.hidden=[1,4]"
    " model.activation=[relu,leaky_relu]",  # behind a dead unit, values are exactly 0
]
VARIANTS = ("", "precision=float32", "seeds=2")
# No two sizes that a mutant could confuse are equal, and each kind of layer passes something back.
IMAGE_LAYERS = (
    "[{type:conv2d,filters:2,kernel:1},tanh,{type:max_pool,size:3,stride:1},"
    "{type:residual,body:[{type:conv2d,filters:4,kernel:4,stride:2},batch_norm,tanh],"
    "shortcut:[{type:conv2d,filters:4,kernel:3,stride:2},batch_norm]},layer_norm,"
    "{type:avg_pool,stride:1},{type:dropout,rate:0.2},"
    "{type:residual,body:[flatten,{type:dense,units:4}],shortcut:[global_avg_pool]}]"
)
TEXT_LAYERS = (
    "[{type:embedding,width:6},positions,{type:dropout,rate:0.2},"
    "{type:residual,body:[layer_norm,{type:attention,heads:2}]},{type:lstm,units:5},"
    "{type:gru,units:4},{type:residual,body:[mean],shortcut:[last]}]"
)
# Relative to each stored array's largest entry. Reordering a sum changes far less than this.
ROUND_OFF = {"float64": 1e-12, "float32": 1e-5}


class MutantResult(NamedTuple):
    """The result of running one mutant on one config."""

    overrides: str
    outcome: str  # a verdict's kind; "error" if the mutant raised; or "no verdict"
    change: float  # the largest change in any stored array, in multiples of round-off

    @property
    def missed(self):
        """Return whether the verdict passed a run that changed by more than round-off."""
        return self.outcome in ("agree", "drift") and self.change > 1


class Case:
    """A config, its run by the original, and the lines of `scratch_impl` that the run executed."""

    def __init__(self, overrides, folder):
        self.overrides, self.folder, self.executed_lines = overrides, folder, set()
        job = job_for(f"{SHORT} {overrides}")
        self.trials = list(map(job.trial, job.trial_ids))
        first, host = self.trials[0], WorkerService(lambda update: None)
        host.start(TARGETS["scratch"])
        schedules = [trial.schedule for trial in self.trials]
        sys.settrace(self._record_line)
        try:
            host.fit(first.spec, schedules, first.data, first.monitoring)
        finally:
            sys.settrace(None)
        self.original = None

    def _record_line(self, frame, event, argument):
        file = Path(frame.f_code.co_filename)
        if file.parent != PACKAGE:
            return None
        self.executed_lines.add((file.name, frame.f_lineno))
        return self._record_line

    def run(self, target, workers):
        """Train the mutant, and return its verdict against the original and how far it differs."""
        targets = {"scratch": TARGETS["scratch"], "mutant": target}
        self.original = self.original or self._fit(workers.get("scratch", targets["scratch"]))
        try:
            histories = {
                "scratch": self.original,
                "mutant": self._fit(workers.get("mutant", target)),
            }
            change = self._change(*histories.values())
            verdict = compare_trial(self.trials[-1], histories, targets, workers).verdict
        except WorkerFailed:
            return MutantResult(self.overrides, "error", np.inf)
        except LockstepError:
            return MutantResult(self.overrides, "no verdict", change)
        return MutantResult(self.overrides, verdict.kind, change)

    def _fit(self, worker):
        """Return the last trial's history, trained in a stack unless the mutant turned that off."""
        return worker.fit(self.trials if worker.stacking else self.trials[-1:])[0][-1]

    def _change(self, original, mutant):
        ours, theirs = self._stored(original), self._stored(mutant)
        if {n: a.shape for n, a in ours.items()} != {n: a.shape for n, a in theirs.items()}:
            return np.inf
        shares = [
            np.abs(theirs[name] - array).max() / (np.abs(array).max() or 1)
            for name, array in ours.items()
            if array.size
        ]
        largest = np.nan_to_num(shares, nan=np.inf).max()
        return float(largest) / ROUND_OFF[self.trials[0].spec.precision]

    def _stored(self, history):
        """Return every array that a run's folder would hold, except its index in a stack."""
        (self.folder / "weights.npz").unlink(missing_ok=True)
        save_history(self.folder, history)
        arrays = {}
        for file in self.folder.glob("*.npz"):
            with closing(np.load(file)) as stored:
                arrays |= {
                    f"{file.stem}/{n}": stored[n].astype(float) for n in stored if n != "seat"
                }
        return arrays


def dense_cases(folder):
    """Return a case for each variant of each dense network."""
    lines = (f"{config} {variant}" for config in DENSE_CONFIGS for variant in VARIANTS)
    return [Case(line.strip(), folder) for line in lines]


def image_and_text_cases(folder):
    """Return a case for each of the two networks in each precision. They can't train in a stack."""
    networks = {colour_images(folder): IMAGE_LAYERS, short_texts(folder): TEXT_LAYERS}
    training = "model.bias_init=normal optimizer=sgd optimizer.lr=0.1"
    return [
        Case(f"{data} model.layers={layers} {training} precision={precision}", folder)
        for data, layers in networks.items()
        for precision in ROUND_OFF
    ]


def run_mutant(mutant, cases, workers, folder):
    """Run the mutant on every case that reaches its line, until it raises an error.

    A line outside any function runs as its module is imported, and so affects every case.
    """
    reaching = [
        case
        for case in cases
        if (mutant.file, mutant.line) in case.executed_lines or not mutant.in_function
    ]
    target, results = mutant.install(folder), []
    try:
        for case in reaching:
            results.append(case.run(target, workers))
            if results[-1].outcome == "error":
                break
    finally:
        workers.close_planted()
    return results
