"""Reading an Optax transformation as a list of stages, and those as an optimizer's settings.

A transformation is only a pair of functions, so its settings are read from their closures. They
are a claim, which the training stage confirms by reproducing the updates.
"""

import inspect
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import optax

CLIPPINGS = ("clip", "clip_by_global_norm")
SCALES = ("scale", "scale_by_schedule")
NEUTRAL = ("identity", "zero_nans", "set_to_zero")
FORMULAS = {  # the optimizer that each stands for, and Lockstep's names for its settings
    "scale_by_adam": ("Adam", {"b1": "beta1", "b2": "beta2", "eps": "eps"}),
    "scale_by_rms": ("RMSprop", {"decay": "rho", "eps": "eps"}),
    "scale_by_stddev": ("RMSprop", {"decay": "rho", "eps": "eps"}),
    "scale_by_rss": ("Adagrad", {"initial_accumulator_value": "initial_accumulator", "eps": "eps"}),
    "scale_by_adadelta": ("Adadelta", {"rho": "rho", "eps": "eps"}),
    "trace": ("SGD", {"decay": "momentum", "nesterov": "nesterov"}),
}
VARIATIONS = ("eps_root", "initial_scale", "bias_correction")  # The reference lacks these.
KNOWN = (*CLIPPINGS, *SCALES, *NEUTRAL, *FORMULAS, "add_decayed_weights", "MultiSteps")


class Stage(NamedTuple):
    name: str  # of the function in Optax that made it
    settings: dict[str, Any]
    variables: frozenset[str]  # those that it applies to


class Stages:
    def __init__(self, tx: Any, parameters: Any, names: Any) -> None:
        """`names` is a tree like `parameters`, with the name of each variable in its place."""
        self.tx, self.parameters, self.names = tx, parameters, names
        self.variables = frozenset(filter(None, jax.tree.leaves(names)))
        self.has_scheduled_arguments = False
        self.stages = self._at(0)
        frozen = [stage.variables for stage in self.stages if stage.name == "set_to_zero"]
        self.trained = self.variables.difference(*frozen)

    @property
    def optimizer_name(self) -> str:
        names = [
            FORMULAS[s.name][0] for s in self.stages if s.name in FORMULAS and s.name != "trace"
        ]
        others = [s.name for s in self.stages if s.name not in KNOWN]
        others = [name.removeprefix("scale_by_") for name in others]
        return " and ".join(dict.fromkeys(names or others)) or "SGD"

    @property
    def is_custom(self) -> bool:
        """Whether it has a stage, or an order of stages, that the reference doesn't follow."""
        is_unusual = any(
            stage.name not in KNOWN or any(stage.settings.get(name) for name in VARIATIONS)
            for stage in self.stages
        )
        clippings = [stage for stage in self.stages if stage.name in CLIPPINGS]
        is_late = any(stage not in self._leading() for stage in clippings)
        return is_unusual or is_late or any(s.variables < self.trained for s in clippings)

    @property
    def period(self) -> int:
        """The number of steps whose gradients are accumulated for one update."""
        return next((s.settings["period"] for s in self.stages if s.name == "MultiSteps"), 1)

    def ahead_of_formula(self) -> Any:
        """Return a transformation that accumulates and clips named gradients as this one does."""
        tx: Any = optax.identity()
        for name, settings, variables in reversed(self._leading()):
            if name == "MultiSteps":
                tx = optax.MultiSteps(tx, settings["period"], settings["takes_mean"])
            elif name in CLIPPINGS:
                mask = {each: each in variables for each in self.trained}
                tx = optax.chain(optax.masked(getattr(optax, name)(**settings), mask), tx)
        return tx

    def settings(self, count: int) -> dict[str, dict[str, float]]:
        """Return the settings of each trained variable, after so many updates.

        A decay that is added after the rate is divided by it, with its sign, which is negative.
        """
        found, past_formula = {name: {"lr": 1.0} for name in self.trained}, set[str]()
        for stage in self._at(count) if self.has_scheduled_arguments else self.stages:
            values = _settings_of(stage, count)
            for name in stage.variables & self.trained:
                own = dict(values, lr=found[name]["lr"] * values.get("lr", 1))
                if "decay" in own:
                    is_decoupled = name in past_formula or own["lr"] < 0
                    decay = own.pop("decay") / (own["lr"] or math.inf)
                    own["decoupled_decay" if is_decoupled else "coupled_decay"] = decay
                found[name] |= own
            if stage.name in FORMULAS or stage.name not in KNOWN:
                past_formula |= stage.variables
        # The sign of the rate is left for the recorded updates to show.
        return {name: own | {"lr": abs(own["lr"])} for name, own in found.items()}

    def _leading(self) -> list[Stage]:
        """Return the stages that get a variable's gradients before any formula has changed them."""
        leading, changed = [], set[str]()
        for stage in self.stages:
            if stage.name not in (*CLIPPINGS, *NEUTRAL, "MultiSteps"):
                changed |= stage.variables
            elif not changed & stage.variables:
                leading.append(stage)
        return leading

    def _at(self, count: int) -> list[Stage]:
        return list(self._unpack(self.tx, self.variables, count))

    def _unpack(self, tx: Any, variables: frozenset[str], count: int) -> Iterator[Stage]:
        if isinstance(steps := getattr(tx.update, "__self__", None), optax.MultiSteps):
            period, takes_mean = int(steps._every_k_schedule(0)), steps._use_grad_mean
            yield Stage("MultiSteps", {"period": period, "takes_mean": takes_mean}, variables)
            yield from self._unpack(steps.inner_opt, variables, count)
            return
        if not (inspect.isfunction(tx.update) and tx.update.__module__.startswith("optax.")):
            yield Stage("a transformation of its own", {}, variables)
            return
        name, given = (
            tx.update.__qualname__.partition(".")[0],
            _closure(tx.init) | _closure(tx.update),
        )
        if (parts := self._parts(name, given, count)) is not None:
            for inner, chosen in parts:
                yield from self._unpack(inner, variables & chosen, count)
        elif name == "scale_by_adam" and given["nesterov"]:
            yield Stage("optax.nadam", {}, variables)  # It has no momentum decay, unlike NAdam.
        else:
            yield Stage(name, given, variables)

    def _parts(
        self, name: str, given: dict[str, Any], count: int
    ) -> list[tuple[Any, frozenset[str]]] | None:
        """Return the parts of a transformation that only combines others, with their variables."""
        if name == "masked":
            return [(given["inner"], self._labelled(given["mask"], True))]
        if name == "partition":
            groups, labels = given["transforms"].items(), given["param_labels"]
            return [(tx, self._labelled(labels, label)) for label, tx in groups]
        if name == "chain":
            parts = list(map(optax.GradientTransformation, given["init_fns"], given["update_fns"]))
        elif name == "named_chain":
            parts = [tx for _, tx in given["transforms"]]
        elif name in ("with_extra_args_support", "apply_if_finite"):
            parts = [given.get("tx") or given["inner"]]
        elif name == "inject_hyperparams":
            self.has_scheduled_arguments |= bool(given["sched_hps"])
            now = {key: each.schedule_fn(count) for key, each in given["sched_hps"].items()}
            parts = [given["inner_factory"](**given["other_hps"], **given["numeric_hps"], **now)]
        else:
            return None
        return [(tx, self.variables) for tx in parts]

    def _labelled(self, labels: Any, wanted: Any) -> frozenset[str]:
        """Labels are a tree, whose leaves may stand for whole branches, or a function for one."""
        if all(map(callable, jax.tree.leaves(labels))):
            labels = labels(self.parameters)
        kept = jax.tree.map(lambda own, names: names if own == wanted else (), labels, self.names)
        return frozenset(jax.tree.leaves(kept))


def _closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}


def _settings_of(stage: Stage, count: int) -> dict[str, float]:
    def now(setting: Any) -> float:
        return float(setting(count) if callable(setting) else setting)

    name, given, _ = stage
    if name in SCALES:
        return {"lr": now(given.get("step_size", given.get("step_size_fn")))}
    if name == "add_decayed_weights":
        return {"decay": now(given["weight_decay"])}
    names = FORMULAS[name][1] if name in FORMULAS else {}
    centring = {"centered": 1.0} if name == "scale_by_stddev" else {}
    return {ours: now(given[theirs]) for theirs, ours in names.items()} | centring
