"""Naming the arrays in a tree of Flax variables.

Most of Flax's recurrent cells keep a dense layer for each gate. Those count as one variable here,
as they do in the other frameworks: `cell/i/kernel` stands for `cell/ii/kernel`, `cell/if/kernel`
and so on, side by side.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

GATES = {"lstm": "ifgo", "gru": "zrn"}  # in Keras' order
UNNAMED_COLLECTIONS = ("params", "batch_stats")
Keys = tuple[str, ...]


class VariableNames:
    """Converts between a model's tree, or a part of it, and floating-point arrays by their name."""

    def __init__(self, tree: Any, separator: str) -> None:
        paths = [_keys(path) for path, x in jax.tree.leaves_with_path(tree) if _is_float(x)]
        children = defaultdict(set)
        for keys in (keys for keys in paths if len(keys) > 1):
            children[keys[:-2]].add(keys[-2].rstrip("_"))  # NNX spells "if" as "if_".
        self.separator = separator
        self.names = {keys: separator.join(keys) for keys in paths}
        self.parts = {name: [keys] for keys, name in self.names.items()}
        for cell, layers in children.items():
            for gates in GATES.values():
                if layers == {source + gate for source in "ih" for gate in gates}:
                    self._join([keys for keys in paths if keys[:-2] == cell], gates)

    def _join(self, paths: list[Keys], gates: str) -> None:
        for keys in sorted(paths, key=lambda keys: gates.index(keys[-2][1])):
            del self.parts[self.names[keys]]
            self.names[keys] = self.separator.join((*keys[:-2], keys[-2][0], keys[-1]))
            self.parts.setdefault(self.names[keys], []).append(keys)

    def layer_of(self, name: str) -> str:
        return name.rpartition(self.separator)[0] or name

    def of(self, tree: Any) -> Any:
        """Return a tree with each array's name in its place."""
        return jax.tree.map_with_path(lambda path, _: self.names.get(_keys(path), ""), tree)

    def read(self, tree: Any) -> dict[str, Any]:
        leaves = {_keys(path): x for path, x in jax.tree.leaves_with_path(tree)}
        return {
            name: _side_by_side([leaves[keys] for keys in parts])
            for name, parts in self.parts.items()
            if parts[0] in leaves
        }

    def write(self, tree: Any, weights: Mapping[str, Any]) -> Any:
        """Return a copy of a tree that holds these weights."""

        def filled(path: Any, old: Any) -> Any:
            if (name := self.names.get(keys := _keys(path), "")) not in weights:
                return old
            new, parts = weights[name], self.parts[name]
            if len(parts) > 1:
                start = parts.index(keys) * old.shape[-1]
                new = new[..., start : start + old.shape[-1]]
            return new.astype(old.dtype)

        return jax.tree.map_with_path(filled, tree)


def _keys(path: Any) -> Keys:
    keys = tuple(str(each.key) for each in path if hasattr(each, "key"))
    return keys[1:] if keys[1:] and keys[0] in UNNAMED_COLLECTIONS else keys


def _is_float(x: Any) -> bool:
    return hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)


def _side_by_side(parts: list[Any]) -> Any:
    library = np if isinstance(parts[0], np.ndarray) else jnp
    return library.concatenate(parts, -1) if parts[1:] else parts[0]
