"""Train a tiny network in JAX, and print as JSON what happened."""

import json
from collections import Counter

import jax
import numpy as np

from jax_impl.trainer import JaxTrainer
from lockstep_spec import Network, Optimizer, Plan, Schedule, Spec

events = Counter()
jax.monitoring.register_event_listener(lambda name, **_: events.update([name.split("/")[-1]]))
jax.monitoring.register_event_duration_secs_listener(
    lambda name, *_, **__: events.update([name.split("/")[-1]])
)

spec = Spec(Network.dense((2, 3, 1), ["tanh"], "mse"), Optimizer("adam"))
x = np.random.default_rng(0).normal(size=(40, 2))
plan, trainer = Plan(spec, Schedule(2, 32, 0.1), x, x[:, :1]), JaxTrainer(spec)
trainer.load(plan.initial_state())
trainer.trace(plan.steps(0, 1))
losses = trainer.train(plan.steps(1, 4))
outputs = [trainer.outputs(x[:rows]) for rows in (1, 40)]

[loop] = trainer.runner._loop.programs.values()
report = {
    "programs": events["backend_compile_duration"],
    "hits": events["cache_hits"],
    "numbers": [*losses, *np.concatenate(outputs).ravel()],
    "is_one_kernel": "xla_cpu_small_call" in loop.as_text(),
}
print(json.dumps(report))
