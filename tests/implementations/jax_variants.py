"""JAX's trainer with other settings, for workers to load."""

from jax_impl.trainer import JaxTrainer


class WithVmap(JaxTrainer):
    """It takes a stack's seeds as on a GPU."""

    stacks = stacks_rates = uses_vmap = True
