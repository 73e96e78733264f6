"""Reading an Optax transformation as a list of stages, and those as an optimizer's settings.

A transformation is only a pair of functions, so its settings are read from their closures. They
are a claim, which the training stage confirms by reproducing the updates.
"""

import inspect
from collections.abc import Iterator, Mapping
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
        self.variables = frozenset(jax.tree.leaves(names))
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
                clipping = getattr(optax, name)(**settings)
                mask = lambda named, chosen=variables: {n: n in chosen for n in named}  # noqa: E731
                tx = optax.chain(optax.masked(clipping, mask), tx)
        return tx

    def settings(self, count: int) -> dict[str, dict[str, float]]:
        """Return the settings of each trained variable, after so many updates."""
        found = {name: {"lr": 1.0} for name in self.trained}
        past_formula: set[str] = set()
        for name, given, variables in (
            self._at(count) if self.has_scheduled_arguments else self.stages
        ):
            own = [found[each] for each in variables & self.trained]
            if name in SCALES:
                factor = _value(given.get("step_size", given.get("step_size_fn")), count)
                for settings in own:
                    settings["lr"] *= abs(factor)
            elif name == "add_decayed_weights":
                decay = _value(given["weight_decay"], count)
                for each in variables & self.trained:
                    found[each]["decoupled_decay" if each in past_formula else "coupled_decay"] = (
                        decay
                    )
            elif name in FORMULAS:
                values = {ours: float(given[theirs]) for theirs, ours in FORMULAS[name][1].items()}
                for settings in own:
                    settings.update(
                        values, centered=name == "scale_by_stddev" or settings.get("centered", 0)
                    )
            if name in FORMULAS or name not in KNOWN:
                past_formula |= variables
        return found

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
        return list(self._unpack(self.tx.update, self.variables, count))

    def _unpack(self, update: Any, variables: frozenset[str], count: int) -> Iterator[Stage]:
        if isinstance(owner := getattr(update, "__self__", None), optax.MultiSteps):
            settings = {
                "period": int(owner._every_k_schedule(0)),
                "takes_mean": owner._use_grad_mean,
            }
            yield Stage("MultiSteps", settings, variables)
            yield from self._unpack(owner.inner_opt.update, variables, count)
            return
        if not (inspect.isfunction(update) and update.__module__.startswith("optax.")):
            yield Stage("a transformation of its own", {}, variables)
            return
        name, given = update.__qualname__.partition(".")[0], _closure(update)
        if (parts := self._parts(name, given, variables, count)) is not None:
            for inner, chosen in parts:
                yield from self._unpack(inner, variables & chosen, count)
        elif name == "scale_by_adam" and given["nesterov"]:
            yield Stage("optax.nadam", {}, variables)  # It has no momentum decay, unlike NAdam.
        else:
            yield Stage(name, given, variables)

    def _parts(
        self, name: str, given: dict[str, Any], variables: frozenset[str], count: int
    ) -> list[tuple[Any, frozenset[str]]] | None:
        """Return the updates inside a transformation that only combines others."""
        if name in ("chain", "named_chain"):
            updates = given.get("update_fns") or [tx.update for _, tx in given["transforms"]]
            return [(update, variables) for update in updates]
        if name in ("with_extra_args_support", "apply_if_finite"):
            return [((given.get("tx") or given["inner"]).update, variables)]
        if name == "masked":
            return [(given["inner"].update, self._labelled(given["mask"], True))]
        if name == "partition":
            groups, labels = given["transforms"].items(), given["param_labels"]
            return [(tx.update, self._labelled(labels, label)) for label, tx in groups]
        if name == "inject_hyperparams":
            return [(self._injected(given, count).update, variables)]
        return None

    def _injected(self, given: Mapping[str, Any], count: int) -> Any:
        self.has_scheduled_arguments |= bool(given["sched_hps"])
        scheduled = {name: each.schedule_fn(count) for name, each in given["sched_hps"].items()}
        return given["inner_factory"](**given["other_hps"], **given["numeric_hps"], **scheduled)

    def _labelled(self, labels: Any, wanted: Any) -> frozenset[str]:
        """Labels are a tree, whose leaves may stand for whole branches, or a function for one."""
        if all(map(callable, jax.tree.leaves(labels))):
            labels = labels(self.parameters)
        branches = jax.tree.structure(labels).flatten_up_to(self.names)
        pairs = zip(jax.tree.leaves(labels), branches, strict=True)
        return frozenset(jax.tree.leaves([names for label, names in pairs if label == wanted]))


def _closure(update: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(update).nonlocals)


def _value(setting: Any, count: int) -> float:
    return float(setting(count) if callable(setting) else setting)
